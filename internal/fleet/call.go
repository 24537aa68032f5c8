package fleet

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/atoll-project/atoll/internal/nodedoc"
	"github.com/atoll-project/atoll/internal/remote"
	"github.com/atoll-project/atoll/internal/world"
)

const agent = nodedoc.AgentPath

// call runs a command and returns its output. The agent's notes go to progress,
// which may be nil, and the rest of its error stream into the error.
func call(ctx context.Context, client *remote.Client, line string, stdin io.Reader, progress func(string)) ([]byte, error) {
	var stdout bytes.Buffer
	stderr := &lineWriter{each: progress}
	err := client.Run(ctx, remote.Command{Line: line, Stdin: stdin, Stdout: &stdout, Stderr: stderr})
	return stdout.Bytes(), stderr.explain(err)
}

// ask runs a command that answers in JSON.
func ask[T any](ctx context.Context, client *remote.Client, line string) (T, error) {
	var answer T
	out, err := call(ctx, client, line, nil, nil)
	if err != nil {
		return answer, err
	}
	if err := json.Unmarshal(out, &answer); err != nil {
		return answer, fmt.Errorf("the agent's answer cannot be read (%w); root's shell on the machine must print nothing of its own", err)
	}
	return answer, nil
}

// tell runs a command that reads JSON.
func tell[T any](ctx context.Context, client *remote.Client, line string, message T, progress func(string)) error {
	data, err := json.Marshal(message)
	if err == nil {
		_, err = call(ctx, client, line, bytes.NewReader(data), progress)
	}
	return err
}

// lineWriter parts an error stream into progress notes and everything else.
type lineWriter struct {
	each    func(string)
	partial string
	other   []string
}

func (w *lineWriter) Write(p []byte) (int, error) {
	const keep = 30
	lines := strings.Split(w.partial+string(p), "\n")
	w.partial = lines[len(lines)-1]
	for _, line := range lines[:len(lines)-1] {
		if note, ok := strings.CutPrefix(line, nodedoc.NotePrefix); !ok {
			w.other = append(w.other[max(0, len(w.other)-keep):], line)
		} else if w.each != nil {
			w.each(note)
		}
	}
	return len(p), nil
}

// commandError is a failed command in its own words.
type commandError struct {
	remote.ExitError
	words string
}

func (e commandError) Error() string { return e.words }
func (e commandError) Unwrap() error { return e.ExitError }

func (w *lineWriter) explain(err error) error {
	words := strings.TrimSpace(strings.Join(append(w.other, w.partial), "\n"))
	if exit, ok := errors.AsType[remote.ExitError](err); ok && words != "" {
		return commandError{exit, words}
	}
	return err
}

// Report asks a machine's agent for its state. The agent is absent if the shell cannot run it.
func (f *Fleet) Report(ctx context.Context, server world.Server) world.Seen[world.Report] {
	client, err := f.Connect(ctx, server)
	if err != nil {
		return world.Failed[world.Report](err)
	}
	report, err := ask[world.Report](ctx, client, agent+" report")
	const cannotExecute, notFound = 126, 127
	switch exit, _ := errors.AsType[remote.ExitError](err); {
	case exit.Status == cannotExecute || exit.Status == notFound:
		return world.None[world.Report]()
	case err != nil:
		return world.Failed[world.Report](fmt.Errorf("ask its agent: %w", err))
	case report.Format > world.ReportFormat:
		return world.Failed[world.Report](fmt.Errorf("its agent reports in format %d and this Atoll reads format %d; use a newer Atoll", report.Format, world.ReportFormat))
	}
	return world.Have(report)
}

func (f *Fleet) mustReport(ctx context.Context, server world.Server) (world.Report, error) {
	seen := f.Report(ctx, server)
	if seen.Is == world.Absent {
		return world.Report{}, fmt.Errorf("%s cannot be run; %s must not be mounted noexec", agent, nodedoc.StateDir)
	}
	return seen.Value, seen.Err
}

// SendRoster gives a machine the mesh roster.
func (f *Fleet) SendRoster(ctx context.Context, server world.Server, roster nodedoc.Roster) error {
	client, err := f.Connect(ctx, server)
	if err != nil {
		return err
	}
	return tell(ctx, client, agent+" roster", roster, nil)
}

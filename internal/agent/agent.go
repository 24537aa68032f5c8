//go:build linux

// Package agent is the program on every machine. It makes the machine match its
// node document, keeps it so, and reports. It knows nothing of clouds or plans.
package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"github.com/atoll-project/atoll/internal/agent/mesh"
	"github.com/atoll-project/atoll/internal/nodedoc"
)

const usage = `usage: atoll-agent COMMAND

Units:
  run              keep the machine as its node document says
  mesh             run the WireGuard mesh and the loopback proxy to the API
  relay            serve the UDP listeners of balancers
  await-api PORT   wait until the API on a loopback port is ready

Run by atoll over SSH:
  report           describe the machine, as JSON
  enrol, trust     make the machine's keys, and take its host certificate
  enrol-host       the same for a static host, whose sshd stays as it is
  missing, put     list the given blobs that are not here, and store one
  apply, roster    take a node document, or the mesh roster
  traffic          take the machine's part in the balancers
  await-idle       wait, for a time, until some ports have no connections
  wipe             take all that is Atoll's off a static host
  reset-etcd       set a stopped member's data aside, and perhaps found etcd afresh
  lock             hold the cluster's write lock, and store its record`

// Agent runs one command on one machine.
type Agent struct {
	// root is the directory that the document's paths start from.
	root string
	in   io.Reader
	out  io.Writer
	// log goes to the journal, or to the operator as progress.
	log io.Writer
}

// New returns an agent for the file system under root.
func New(root string, in io.Reader, out, log io.Writer) *Agent {
	return &Agent{root: root, in: in, out: out, log: log}
}

// Main runs the command that args name.
func (a *Agent) Main(ctx context.Context, args []string) error {
	if len(args) == 0 {
		return errors.New(usage)
	}
	switch command, args := args[0], args[1:]; {
	case command == "run":
		return a.run(ctx)
	case command == "mesh":
		return mesh.Run(ctx, a.meshStore(), a.log)
	case command == "await-api" && len(args) == 1:
		return mesh.AwaitAPI(ctx, args[0])
	case command == "report":
		return a.report(ctx)
	case command == "enrol":
		return a.enrol(ctx)
	case command == "enrol-host":
		return a.enrolHost()
	case command == "relay":
		return a.relay(ctx)
	case command == "traffic":
		return a.takeTraffic(ctx)
	case command == "await-idle" && len(args) > 1:
		return a.awaitIdle(ctx, args[0], args[1:])
	case command == "wipe" && exists(a.path(nodedoc.ClaimPath)):
		return a.wipe(ctx)
	case command == "trust":
		return a.trust(ctx)
	case command == "missing":
		return a.reply(a.missingBlobs(args))
	case command == "put" && len(args) == 1:
		return a.putBlob(args[0])
	case command == "apply":
		return a.apply(ctx)
	case command == "roster":
		return a.takeRoster(ctx)
	case command == "reset-etcd":
		return a.resetEtcd(ctx)
	case command == "lock":
		return a.holdLock(ctx)
	}
	return errors.New(usage)
}

func (a *Agent) path(elems ...string) string { return filepath.Join(a.root, filepath.Join(elems...)) }

func (a *Agent) logf(format string, args ...any) {
	fmt.Fprintf(a.log, nodedoc.NotePrefix+format+"\n", args...)
}

func (a *Agent) reply(value any) error { return json.NewEncoder(a.out).Encode(value) }

// Package cli owns the commands and their output. It alone constructs providers.
package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/atoll-project/atoll/internal/spec"
)

const defaultFile = "cluster.yaml"

// app holds what all commands share. Results go to out, and progress to log.
type app struct {
	in, out, log *os.File
	file         string
	output       choice
	// asking keeps two providers from prompting at once.
	asking sync.Mutex
}

// exitCode ends a command with a status and no further message.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprint("exit status ", int(c)) }

var errInterrupted = errors.New("interrupted")

// Main runs one command and returns its exit status.
func Main(args []string) int {
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-signals
		// A second signal ends the process at once, which is safe too.
		signal.Stop(signals)
		cancel(errInterrupted)
	}()

	a := &app{in: os.Stdin, out: os.Stdout, log: os.Stderr, output: choice{value: "text", allowed: []string{"text", "json"}}}
	root := a.root()
	root.SetArgs(args)
	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	if code, ok := errors.AsType[exitCode](err); ok {
		return int(code)
	}
	if errors.Is(err, context.Canceled) && !errors.Is(err, errInterrupted) {
		err = errInterrupted
	}
	// Problems start with file:line:column, which editors jump to.
	if _, positioned := errors.AsType[spec.Problems](err); !positioned {
		fmt.Fprint(a.log, paletteFor(a.log).red("atoll: "))
	}
	fmt.Fprintln(a.log, printable(err.Error()))
	return 1
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:           "atoll",
		Short:         "Turn one YAML file into a Kubernetes cluster, and keep it that way",
		Example:       "  atoll init\n  atoll apply\n  atoll kubeconfig --merge ~/.kube/config",
		Version:       version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	flags := root.PersistentFlags()
	flags.StringVarP(&a.file, "file", "f", defaultFile, "the spec")
	a.output.register(root, flags, "output", "o", "the form of results")
	root.AddCommand(
		a.initCommand(), a.validateCommand(), a.schemaCommand(), a.fetchCommand(),
		a.planCommand(), a.applyCommand(), a.destroyCommand(),
		a.statusCommand(), a.kubeconfigCommand(), a.machineCommand(), a.imageCommand(),
		a.backupCommand(), a.recoverCommand(), a.pauseCommand(), a.resumeCommand(), a.adoptCommand(),
		a.controllerCommand(), a.ccmCommand(), a.versionCommand(), localCloudCommand(),
	)
	return root
}

// group is a command that only holds others. Unlike cobra's default, it fails on one that it does not know.
func group(use, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
	cmd.AddCommand(commands...)
	return cmd
}

// arguments checks their number, and answers with the command's usage.
func arguments(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most {
			return fmt.Errorf("wrong number of arguments; usage: %s", cmd.UseLine())
		}
		return nil
	}
}

func (a *app) json() bool { return a.output.value == "json" }

// report prints a result as JSON, or else as text does.
func report[T any](a *app, result T, text func()) error {
	if !a.json() {
		text()
		return nil
	}
	encoder := json.NewEncoder(a.out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(result)
}

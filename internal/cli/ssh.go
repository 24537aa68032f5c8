package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/atoll-project/atoll/internal/engine"
	"github.com/atoll-project/atoll/internal/remote"
	"github.com/atoll-project/atoll/internal/world"
)

func (a *app) machineSSHCommand() *cobra.Command {
	var wantTerminal bool
	cmd := &cobra.Command{
		Use:     "ssh NAME [-- COMMAND]",
		Short:   "Open a root shell on a machine, or run a command in one",
		Long:    "Open a root shell on a machine, or run a command in one. As with ssh, the words\nare joined for the machine's shell, and the exit status is the command's.",
		Example: "  atoll machine ssh demo-control-1\n  atoll machine ssh demo-workers-1 -- systemctl status kubelet",
		Args:    arguments(1, math.MaxInt),
		RunE: func(cmd *cobra.Command, args []string) error {
			command := remote.Command{Line: strings.Join(args[1:], " "), Stdin: a.in}
			return a.runOn(cmd.Context(), args[0], command, (command.Line == "" || wantTerminal) && isTerminal(a.in))
		},
	}
	cmd.Flags().BoolVarP(&wantTerminal, "tty", "t", false, "give the command a terminal")
	return cmd
}

func (a *app) machineLogsCommand() *cobra.Command {
	var units []string
	var lines uint
	var follow bool
	cmd := &cobra.Command{
		Use:     "logs NAME",
		Short:   "Print the end of a machine's journal",
		Example: "  atoll machine logs demo-workers-1 --unit kubelet --follow",
		Args:    arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			line := fmt.Sprint("journalctl --no-pager --lines=", lines)
			for _, unit := range units {
				line += " " + remote.Quote("--unit="+unit)
			}
			if follow {
				line += " --follow"
			}
			if a.json() {
				line += " --output=json"
			}
			err := a.runOn(cmd.Context(), args[0], remote.Command{Line: line}, false)
			if follow && errors.Is(err, context.Canceled) {
				return nil
			}
			return err
		},
	}
	cmd.Flags().StringSliceVarP(&units, "unit", "u", nil, "only this unit, such as kubelet, etcd or atoll-agent")
	cmd.Flags().UintVarP(&lines, "lines", "n", 200, "how many lines")
	cmd.Flags().BoolVar(&follow, "follow", false, "go on printing new lines")
	return cmd
}

// checkMachine names the cluster's machines when the one asked for is not among them.
func checkMachine(w *world.World, name string) error {
	names := w.Names()
	switch {
	case slices.Contains(names, name):
		return nil
	case len(names) == 0:
		return fmt.Errorf("there is no machine %s, nor any other; run atoll apply", name)
	}
	return fmt.Errorf("there is no machine %s; use one of %s", name, strings.Join(names[:min(len(names), 10)], ", "))
}

func (a *app) runOn(ctx context.Context, machine string, command remote.Command, withTerminal bool) error {
	return a.withSession(ctx, func(s *session) error {
		w, err := s.engine.Locate(ctx, s.goal)
		if err != nil {
			return err
		}
		if err := cmp.Or(s.checkBinding(w), checkMachine(w, machine)); err != nil {
			return err
		}
		server, err := engine.Reachable(w, machine)
		if err != nil {
			return err
		}
		client, err := s.fleet.Connect(ctx, server)
		if err != nil {
			return fmt.Errorf("machine %s: %w", machine, err)
		}
		if withTerminal {
			restore, err := a.lendTerminal(ctx, &command)
			if err != nil {
				return err
			}
			defer restore()
		}
		command.Stdout, command.Stderr = a.out, a.log
		err = client.Run(ctx, command)
		if exit, ok := errors.AsType[remote.ExitError](err); ok {
			return exitCode(exit.Status)
		}
		return err
	})
}

// lendTerminal hands the operator's terminal, with its changes of size, to a remote command.
func (a *app) lendTerminal(ctx context.Context, command *remote.Command) (restore func(), err error) {
	fd := int(a.in.Fd())
	state, err := term.MakeRaw(fd)
	if err != nil {
		return nil, fmt.Errorf("take over the terminal: %w; give a command to run after --", err)
	}
	size := func() remote.Size {
		width, height, _ := term.GetSize(fd)
		return remote.Size{Width: width, Height: height}
	}
	resized, signals := make(chan remote.Size, 1), make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGWINCH)
	go func() {
		for range signals {
			select {
			case resized <- size():
			case <-ctx.Done():
				return
			}
		}
	}()
	command.Terminal = &remote.Terminal{Type: cmp.Or(os.Getenv("TERM"), "xterm"), Size: size(), Resized: resized}
	return func() {
		signal.Stop(signals)
		_ = term.Restore(fd, state) // The terminal may be gone.
	}, nil
}

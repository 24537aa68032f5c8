// Package command is the command line of atoll-sim.
package command

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/atoll-project/atoll/internal/localcloud"
	"github.com/atoll-project/atoll/internal/sim"
	"github.com/atoll-project/atoll/internal/sim/cloudscale"
)

const localCloudVerb = "local-cloud"

// Main returns the exit code.
func Main(args []string) int {
	root := &cobra.Command{Use: "atoll-sim", Short: "Stand in for a cloud's API", SilenceUsage: true, SilenceErrors: true}
	root.AddCommand(cloudscaleCommand(), &cobra.Command{
		Use: localCloudVerb, Hidden: true, DisableFlagParsing: true,
		RunE: func(cmd *cobra.Command, args []string) error { return localcloud.Main(cmd.Context(), args) },
	})
	root.SetArgs(args)
	if err := root.Execute(); err != nil {
		fmt.Fprintln(os.Stderr, "atoll-sim:", err)
		return 1
	}
	return 0
}

func cloudscaleCommand() *cobra.Command {
	var (
		options      cloudscale.Options
		listen, home string
		noMachines   bool
	)
	cmd := &cobra.Command{
		Use: "cloudscale", Short: "Serve the API of cloudscale.ch until interrupted, and then remove all that was made", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			if len(options.Tokens) == 0 {
				return errors.New("no project would have a token; give one with --token")
			}
			listener, err := new(net.ListenConfig).Listen(ctx, "tcp", listen)
			if err != nil {
				return fmt.Errorf("%w; give another address with --listen", err)
			}
			defer listener.Close()
			if options.Ground = sim.NewMemory(); !noMachines {
				host, failure := sim.NewHost(home, localCloudVerb)
				if failure != nil {
					return fmt.Errorf("%w; or pass --no-machines", failure)
				}
				defer func() { err = errors.Join(err, host.Close(context.WithoutCancel(ctx))) }()
				options.Ground = host
			}
			fmt.Fprintf(cmd.OutOrStdout(), "listening on http://%s\n", listener.Addr())
			return serve(ctx, listener, cloudscale.New(options))
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&listen, "listen", "127.0.0.1:0", "the address to serve on")
	flags.StringArrayVar(&options.Tokens, "token", nil, "a token with write access; each further one has a project of its own")
	flags.StringArrayVar(&options.SpareTokens, "spare-token", nil, "another token with write access to the first project")
	flags.StringArrayVar(&options.ReadOnlyTokens, "read-only-token", nil, "a token that can only read the first project")
	flags.BoolVar(&noMachines, "no-machines", false, "keep everything in memory: servers do not boot, and addresses lead nowhere")
	flags.StringVar(&home, "home", "", "the directory for machines, by default a temporary one")
	return cmd
}

func serve(ctx context.Context, listener net.Listener, handler http.Handler) error {
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second}
	ended := make(chan error, 1)
	go func() { ended <- server.Serve(listener) }()
	select {
	case err := <-ended:
		return err
	case <-ctx.Done():
		ending, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
		defer cancel()
		return server.Shutdown(ending)
	}
}

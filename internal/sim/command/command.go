// Package command is the command line of atoll-sim.
package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/atoll-project/atoll/internal/localcloud"
	"github.com/atoll-project/atoll/internal/sim"
	"github.com/atoll-project/atoll/internal/sim/cloudscale"
	"github.com/atoll-project/atoll/internal/sim/openstack"
)

const localCloudVerb = "local-cloud"

// Main returns the exit code.
func Main(args []string) int {
	root := &cobra.Command{Use: "atoll-sim", Short: "Stand in for a cloud's API", SilenceUsage: true, SilenceErrors: true}
	root.AddCommand(cloudscaleCommand(), openStackCommand(), &cobra.Command{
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
	var options cloudscale.Options
	cmd := faceCommand("cloudscale", "the API of cloudscale.ch", func(ground sim.Ground) (http.Handler, error) {
		if options.Ground = ground; len(options.Tokens) == 0 {
			return nil, errors.New("no project would have a token; give one with --token")
		}
		return cloudscale.New(options), nil
	})
	flags := cmd.Flags()
	flags.StringArrayVar(&options.Tokens, "token", nil, "a token with write access; each further one has a project of its own")
	flags.StringArrayVar(&options.SpareTokens, "spare-token", nil, "another token with write access to the first project")
	flags.StringArrayVar(&options.ReadOnlyTokens, "read-only-token", nil, "a token that can only read the first project")
	return cmd
}

func openStackCommand() *cobra.Command {
	var options openstack.Options
	cmd := faceCommand("openstack", "Keystone at /v3, with Nova, Neutron, Glance and Octavia,", func(ground sim.Ground) (http.Handler, error) {
		options.Ground = ground
		return openstack.New(options), nil
	})
	flags := cmd.Flags()
	flags.StringVar(&options.Password, "password", "demo", "the password of the user demo, who has the project demo")
	flags.StringSliceVar(&options.Drivers, "balancer-providers", []string{"amphora", "ovn"}, "Octavia's providers; with none, there is no Octavia")
	return cmd
}

func faceCommand(name, what string, face func(sim.Ground) (http.Handler, error)) *cobra.Command {
	var (
		listen, home string
		noMachines   bool
	)
	cmd := &cobra.Command{
		Use: name, Short: "Serve " + what + " until interrupted, and then remove all that was made", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			ground, at := sim.NewMemory(), netip.AddrFrom4([4]byte{127, 0, 0, 1})
			if !noMachines {
				host, failure := sim.NewHost(name, home, localCloudVerb)
				if failure != nil {
					return fmt.Errorf("%w; or pass --no-machines", failure)
				}
				defer func() { err = errors.Join(err, host.Close(context.WithoutCancel(ctx))) }()
				if at, err = host.Address(ctx); err != nil {
					return err
				}
				ground = host
			}
			listener, err := new(net.ListenConfig).Listen(ctx, "tcp", cmp.Or(listen, netip.AddrPortFrom(at, 0).String()))
			if err != nil {
				return fmt.Errorf("%w; give another address with --listen", err)
			}
			defer listener.Close()
			handler, err := face(ground)
			if err != nil {
				return err
			}
			fmt.Fprintf(cmd.OutOrStdout(), "listening on http://%s\n", listener.Addr())
			return serve(ctx, listener, handler)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&listen, "listen", "", "the address to serve on; by default a free port where the machines, and so a controller, reach it")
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

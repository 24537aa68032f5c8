package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/atoll-project/atoll/internal/controller"
	"github.com/atoll-project/atoll/internal/engine"
	"github.com/atoll-project/atoll/internal/plan"
	"github.com/atoll-project/atoll/internal/provider"
	"github.com/atoll-project/atoll/internal/services"
	"github.com/atoll-project/atoll/internal/wait"
	"github.com/atoll-project/atoll/internal/world"
)

// adoption is the JSON result of adopt.
type adoption struct {
	Balancer string `json:"balancer"`
	Service  string `json:"service"`
}

func (a *app) adoptCommand() *cobra.Command {
	var (
		cluster foreignCluster
		service string
	)
	cmd := &cobra.Command{
		Use:     "balancer ID --service NAMESPACE/NAME",
		Short:   "Give a cloud's balancer that others have made to a Service, with its address",
		Long:    "Give a cloud's balancer that others have made to a Service, with its address. Its listeners\nbecome the Service's, and it is deleted with the Service. Stop its former controller first.",
		Example: "  atoll adopt balancer 0f1e2d3c-… --service shop/web",
		Args:    arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := a.adopt(cmd.Context(), cluster, args[0], service); err != nil {
				return err
			}
			return report(a, adoption{args[0], service}, func() { fmt.Fprintf(a.out, "The balancer %s is the Service %s's.\n", args[0], service) })
		},
	}
	cmd.Flags().StringVar(&service, "service", "", "the Service, as `NAMESPACE/NAME`")
	cluster.register(cmd, "the kubeconfig of a cluster that has atoll ccm, and no spec")
	return group("adopt", "Take over what others have made", cmd)
}

func (a *app) adopt(ctx context.Context, cluster foreignCluster, id, service string) error {
	if cluster.kubeconfig != "" {
		m, err := a.manager(cluster)
		if err != nil {
			return err
		}
		return m.Adopt(ctx, id, service)
	}
	return a.withApplied(ctx, func(s *session, w *world.World) error {
		if !s.goal.Spec.Controller.Enabled || w.Record.Value.Paused {
			return errors.New("only the controller serves Services, and it is not at work; enable it, or run atoll resume")
		}
		client, err := s.kube.Client(ctx, engine.ControlPlanes(w))
		if err != nil {
			return err
		}
		return services.Adopter{
			Input: controller.ServiceInput(s.goal.Spec, w, nil), Client: client,
			Place: func(site string) (provider.Provider, provider.BalancerRequest) {
				network := cmp.Or(w.Sites[site], &world.Site{}).Network.Value
				return s.engine.Providers[site], provider.BalancerRequest{Owner: network.Owner, NetworkID: network.ID}
			},
			// Until the record has the Service, any writer would delete a balancer with its name.
			Expected: func(ctx context.Context, key, id string) error {
				return wait.For(ctx, "the controller to note the Service", 2*time.Minute, func(ctx context.Context) error {
					if plan.OverlayOf(s.engine.ReadRecord(ctx, s.goal, w).Value).Services[key].Custom.Adopted != id {
						return errors.New("it has not; see atoll status")
					}
					return nil
				})
			},
		}.Adopt(ctx, id, service)
	})
}

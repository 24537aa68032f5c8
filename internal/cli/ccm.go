package cli

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/atoll-project/atoll/internal/ccm"
	"github.com/atoll-project/atoll/internal/cloudhttp"
	"github.com/atoll-project/atoll/internal/keystone"
	"github.com/atoll-project/atoll/internal/provider"
	"github.com/atoll-project/atoll/internal/provider/cloudscale"
	"github.com/atoll-project/atoll/internal/provider/openstack"
	"github.com/atoll-project/atoll/internal/spec"
)

// foreignCluster is one that has no spec and no identity.
type foreignCluster struct {
	kubeconfig string
	openStack  spec.OpenStack
}

func (f *foreignCluster) register(cmd *cobra.Command, kubeconfig string) {
	cmd.Flags().StringVar(&f.kubeconfig, "kubeconfig", "", kubeconfig)
	cmd.Flags().StringVar(&f.openStack.ExternalNetwork, "external-network", "", "on OpenStack, the network of floating IPs, if there are several")
	cmd.Flags().StringVar(&f.openStack.BalancerProvider, "balancer-provider", "", "on OpenStack, Octavia's provider for new balancers")
}

// manager tells the cloud by the variables that its vendor's controller has.
func (a *app) manager(f foreignCluster) (m ccm.Manager, err error) {
	const requestsPerSecond = 25
	accounts := &cloudhttp.Accounts{}
	token := strings.TrimSpace(cmp.Or(os.Getenv("CLOUDSCALE_API_TOKEN"), os.Getenv("CLOUDSCALE_ACCESS_TOKEN")))
	switch atOpenStack := os.Getenv("OS_AUTH_URL")+os.Getenv("OS_CLOUD") != ""; {
	case atOpenStack == (token != ""):
		return m, errors.New("the environment must have the credentials of exactly one cloud; set CLOUDSCALE_API_TOKEN, or else OS_CLOUD or the other OS_ variables")
	case atOpenStack:
		f.openStack.RequestsPerSecond = requestsPerSecond
		account := keystone.New(f.openStack, accounts, os.Getenv)
		m.Scheme, m.Open = "openstack", func(region, clusterID string) (provider.Neighbourly, spec.Provider) {
			return openstack.New(openstack.Options{Site: region, Spec: f.openStack, Account: account, Mine: is(clusterID)}), spec.Provider{OpenStack: &f.openStack}
		}
	default:
		m.Scheme, m.Open = "cloudscale", func(region, clusterID string) (provider.Neighbourly, spec.Provider) {
			settings := spec.Cloudscale{Region: region, URL: os.Getenv("CLOUDSCALE_API_URL"), RequestsPerSecond: requestsPerSecond}
			return cloudscale.New(cloudscale.Options{
				Site: region, Spec: settings, Accounts: accounts, MoveTime: cloudscale.MoveTime, Mine: is(clusterID), Token: func() (string, error) { return token, nil },
			}), spec.Provider{Cloudscale: &settings}
		}
	}
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(&clientcmd.ClientConfigLoadingRules{ExplicitPath: f.kubeconfig}, &clientcmd.ConfigOverrides{}).ClientConfig()
	if err != nil {
		return m, fmt.Errorf("find the cluster: %w; outside a pod, pass --kubeconfig", err)
	}
	config.QPS, config.Burst, m.Log = 50, 100, a.jsonLog()
	m.Client, err = kubernetes.NewForConfig(config)
	return m, err
}

func is(clusterID string) func(string) bool { return func(id string) bool { return id == clusterID } }

func (a *app) ccmCommand() *cobra.Command {
	var cluster foreignCluster
	cmd := &cobra.Command{
		Use:   "ccm",
		Short: "Look after the Nodes and Services of a cluster that Atoll did not build",
		Long:  "Be the cloud controller manager of a cluster at cloudscale.ch or on OpenStack. It needs no spec\nand no identity, and takes its credentials from the vendor's environment variables.",
		Args:  arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			m, err := a.manager(cluster)
			if err != nil {
				return err
			}
			hostname, _ := os.Hostname() // The rest is unique by itself.
			return m.Run(cmd.Context(), hostname+"_"+rand.Text()[:8])
		},
	}
	cluster.register(cmd, "the cluster's kubeconfig; left out, the pod's service account is used")
	return cmd
}

package cli

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"github.com/atoll-project/atoll/internal/kube"
	"github.com/atoll-project/atoll/internal/pki"
	"github.com/atoll-project/atoll/internal/render"
	"github.com/atoll-project/atoll/internal/world"
)

// longestKubeconfig is bounded because Kubernetes cannot revoke a certificate.
const longestKubeconfig = 90 * 24 * time.Hour

type merged struct {
	File    string    `json:"file"`
	Context string    `json:"context"`
	Expires time.Time `json:"expires"`
}

func (a *app) kubeconfigCommand() *cobra.Command {
	var mergeInto string
	var life time.Duration
	cmd := &cobra.Command{
		Use:     "kubeconfig",
		Short:   "Print an admin kubeconfig that expires",
		Example: "  atoll kubeconfig > kubeconfig\n  atoll kubeconfig --merge ~/.kube/config",
		Args:    arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if life <= 0 || life > longestKubeconfig {
				return fmt.Errorf("--ttl %s is out of range; use more than 0 and at most %s", life, longestKubeconfig)
			}
			return a.withCluster(cmd.Context(), func(s *session, w *world.World) error {
				access, err := a.adminAccess(s, w, life)
				if err != nil {
					return err
				}
				if mergeInto == "" {
					return a.printKubeconfig(access)
				}
				if err := access.MergeInto(mergeInto); err != nil {
					return err
				}
				m := merged{mergeInto, access.Name, time.Now().Add(life).Truncate(time.Second)}
				return report(a, m, func() {
					fmt.Fprintf(a.out, "%s now uses the context %s, which expires at %s.\n", m.File, m.Context, m.Expires.Format(time.RFC3339))
				})
			})
		},
	}
	cmd.Flags().StringVar(&mergeInto, "merge", "", "add the cluster to this kubeconfig `FILE`, as its current context")
	cmd.Flags().DurationVar(&life, "ttl", 24*time.Hour, "how long the credentials last")
	return cmd
}

func (a *app) adminAccess(s *session, w *world.World, life time.Duration) (kube.Access, error) {
	url := apiURL(w)
	if url == "" || !w.Identity.Value.Born {
		return kube.Access{}, errors.New("cluster " + s.goal.Spec.Name + " has no running control plane; run " + a.commandLine("apply"))
	}
	keys, err := s.vault.Keys()
	if err != nil {
		return kube.Access{}, err
	}
	client, err := keys.Kubernetes.Issue(pki.Profile{CommonName: s.operator, Groups: []string{render.AdminGroup}, Client: true}, time.Now(), life)
	return kube.Access{Name: "atoll-" + s.goal.Spec.Name, URL: url, CA: keys.Kubernetes.Cert, Client: client}, err
}

func (a *app) printKubeconfig(access kube.Access) error {
	text, err := access.Kubeconfig()
	if err == nil && a.json() {
		text, err = yaml.YAMLToJSON(text)
		text = append(text, '\n')
	}
	if err == nil {
		_, err = a.out.Write(text)
	}
	return err
}

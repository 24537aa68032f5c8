package cli

import (
	"fmt"
	"runtime"
	"strings"

	"github.com/spf13/cobra"

	"github.com/atoll-project/atoll/internal/spec"
)

// version goes into every record, which an older Atoll then refuses.
const version = "0.1.0"

type versionInfo struct {
	Version  string `json:"version"`
	Platform string `json:"platform"`
	// Kubernetes lists the newest known patch release of each supported minor.
	Kubernetes []string `json:"kubernetes"`
}

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print Atoll's version, and those of Kubernetes that it knows",
		Args:  arguments(0, 0),
		RunE: func(*cobra.Command, []string) error {
			info := versionInfo{Version: version, Platform: runtime.GOOS + "/" + runtime.GOARCH}
			for _, known := range spec.KnownVersions() {
				info.Kubernetes = append(info.Kubernetes, known.String())
			}
			return report(a, info, func() {
				fmt.Fprintf(a.out, "atoll %s %s\nKubernetes %s\n", info.Version, info.Platform, strings.Join(info.Kubernetes, ", "))
			})
		},
	}
}

package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/atoll-project/atoll/internal/localcloud"
	"github.com/atoll-project/atoll/internal/provider"
	"github.com/atoll-project/atoll/internal/provider/local"
	"github.com/atoll-project/atoll/internal/spec"
)

const localCloudVerb = "local-cloud"

func newProvider(h host, site string, settings spec.Provider) (provider.Provider, error) {
	if settings.Local != nil {
		return local.New(local.Options{Site: site, Spec: *settings.Local, Home: h.home, Cache: h.cache, Command: []string{h.executable, localCloudVerb}})
	}
	return nil, fmt.Errorf("this Atoll has no %s provider; use a newer one", settings.Kind())
}

// localCloudCommand is how the local provider runs the cloud's server and its machines.
func localCloudCommand() *cobra.Command {
	return &cobra.Command{
		Use: localCloudVerb, Hidden: true, DisableFlagParsing: true,
		RunE: func(cmd *cobra.Command, args []string) error { return localcloud.Main(cmd.Context(), args) },
	}
}

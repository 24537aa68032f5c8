//go:build linux

package harness

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"

	"github.com/atoll-project/atoll/internal/provider/local"
	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

func (c *Cluster) cloud() (*local.Provider, error) {
	usual, _ := os.UserCacheDir()
	cache := cmp.Or(os.Getenv("ATOLL_CACHE"), filepath.Join(usual, "atoll"))
	return local.New(local.Options{Site: "here", Spec: spec.Local{MTU: 1500}, Home: c.Home, Cache: cache, Command: []string{Repo("bin/atoll"), "local-cloud"}})
}

// Servers asks the cloud itself, not Atoll.
func (c *Cluster) Servers() ([]world.Server, error) {
	cloud, err := c.cloud()
	if err != nil {
		return nil, err
	}
	inventory, err := cloud.Inventory(c.ctx())
	return inventory.Servers, err
}

// DeleteServers deletes machines behind Atoll's back.
func (c *Cluster) DeleteServers(machines ...string) {
	c.t.Helper()
	servers, err := c.Servers()
	cloud, _ := c.cloud()
	deleted := 0
	for _, server := range servers {
		if err == nil && slices.Contains(machines, server.Tags.Machine) {
			err = cloud.DeleteServer(c.ctx(), server.Tags.Owner, server.ID)
			deleted++
		}
	}
	if err != nil || deleted != len(machines) {
		c.t.Fatalf("deleted %d of %q: %v", deleted, machines, err)
	}
}

// Names lists the machines of a role.
func (c *Cluster) Names(role string) []string {
	c.t.Helper()
	var names []string
	for _, m := range c.Machines() {
		if m.Role == role {
			names = append(names, m.Name)
		}
	}
	return names
}

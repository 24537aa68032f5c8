package spec

import (
	"fmt"
	"maps"
	"slices"
)

// check applies the rules that struct tags cannot express. It also runs on a
// file that decoded only in part, so a rule that reads one value to judge
// another first asks whether that value's place is usable.
func check(r *report, c *Cluster, root *place) {
	for _, rule := range []func(*report, *Cluster, *place){
		checkName,
		checkVersion,
		checkKubernetes,
		checkNetwork,
		checkDownloads,
		checkPools,
		checkRenames,
		checkProviders,
		checkHosts,
		checkControlPlanes,
		checkAccess,
		checkAddresses,
		checkBalancers,
		checkDNS,
		checkCapacity,
		checkBackups,
		checkServices,
		checkController,
	} {
		if !r.full() {
			rule(r, c, root)
		}
	}
}

func checkName(r *report, c *Cluster, root *place) {
	at := root.at("name")
	r.refuse(at, nameFault("cluster name", c.Name))
	if longest := maxNameLength - len(MachineName("", "p", maxSerial)); len(c.Name) > longest {
		r.refuse(at, &fault{
			fmt.Sprintf("the name leaves no room for a pool and a serial in the %d characters of a machine's host name", maxNameLength),
			fmt.Sprintf("use at most %d characters for the cluster's and a pool's name together", longest+1),
		})
	}
}

func checkDownloads(r *report, c *Cluster, root *place) {
	mirror := root.at("downloads", "mirror")
	r.refuse(mirror, mirrorFault(c.Downloads.Mirror))
	if c.Downloads.Mirror != "" && c.Downloads.Source == Packages && root.at("downloads", "source").usable() {
		r.refuse(mirror, &fault{"a mirror redirects only upstream downloads, and the source is packages", "set `source: upstream`, or remove the mirror"})
	}
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

package render

import (
	_ "embed"
	"encoding/base64"
	"slices"
	"strings"

	"github.com/atoll-project/atoll/internal/release"
)

// AdminGroup is the group of admin kubeconfigs. Unlike system:masters it has its
// rights by a binding, which can be taken away.
const AdminGroup = "atoll:admins"

var (
	//go:embed addons/access.yaml
	accessManifest string
	//go:embed addons/dns.yaml
	dnsManifest string
)

// Addon is a set of Kubernetes objects that every cluster has.
type Addon struct {
	Name string
	// Purpose says why a cluster needs it.
	Purpose string
	// Manifest is YAML, one object a document.
	Manifest string
}

// Addons lists the built-in add-ons in the order in which they are applied.
func Addons(c *Cluster) []Addon {
	// Every value is an address, a checked DNS name or base64, so none needs quoting.
	access := fill(accessManifest, "${ADMIN_GROUP}", AdminGroup, "${KUBELET_CLIENT}", kubeletClientUser,
		"${CA}", base64.StdEncoding.EncodeToString([]byte(c.Identity.CA)), "${API_IP}", c.Network.APIServiceIP().String())
	dns := fill(dnsManifest, "${DNS_IP}", c.Network.DNSServiceIP().String(), "${DOMAIN}", c.Network.Domain,
		"${COREDNS_IMAGE}", release.For(c.Kubernetes.Version, c.Source).CoreDNS.Reference)
	return []Addon{
		{Name: "access", Purpose: "admins, logs and exec need their roles", Manifest: access},
		{Name: "dns", Purpose: "pods find Services through CoreDNS", Manifest: dns},
	}
}

func fill(manifest string, namesAndValues ...string) string {
	for pair := range slices.Chunk(namesAndValues, 2) {
		manifest = strings.ReplaceAll(manifest, pair[0], pair[1])
	}
	return manifest
}

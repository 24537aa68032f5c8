//go:build linux

package openstack

import (
	"strings"
	"testing"

	"github.com/atoll-project/atoll/internal/cloudhttp"
	"github.com/atoll-project/atoll/internal/keystone"
	"github.com/atoll-project/atoll/internal/provider/openstack"
	"github.com/atoll-project/atoll/internal/providertest"
	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

func conform(t *testing.T, p *project, authURL string) {
	env := map[string]string{}
	for _, setting := range p.env(authURL) {
		name, value, _ := strings.Cut(setting, "=")
		env[name] = value
	}
	before, settings := p.contents(), spec.OpenStack{ServerGroups: "soft-anti-affinity", RequestsPerSecond: 1000}
	account := keystone.New(settings, &cloudhttp.Accounts{}, func(name string) string { return env[name] })
	providertest.Run(t, providertest.Harness{
		Provider: openstack.New(openstack.Options{Site: "geneva", Spec: settings, Account: account, Mine: func(string) bool { return true }}),
		Site:     "geneva", Size: "small", Image: "debian-12", Zone: "nova", Traits: spec.Provider{OpenStack: &settings}.Traits(),
		Stop: func(t *testing.T, s world.Server) {
			p.in(t).request("POST", nova+"/servers/"+s.ID+"/action", `{"os-stop": null}`)
		},
	})
	p.wantContents(before)
}

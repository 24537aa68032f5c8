//go:build linux

package openstack

import "github.com/atoll-project/atoll/e2e/harness"

const smallSpec = `apiVersion: atoll/v1
kind: Cluster
name: shop
kubernetes: {version: 1.34.3}
providers:
  geneva:
    openstack: {requestsPerSecond: 1000}
pools:
  control: {provider: geneva, role: control-plane, count: 1, size: medium, image: debian-12}
`

func (p *project) cluster(spec, authURL string) *harness.Cluster {
	c := harness.New(p.t, spec)
	c.Env = p.env(authURL)
	return c
}

func onlyInfrastructure(command ...string) []string {
	return append(command, "--only", "infrastructure")
}

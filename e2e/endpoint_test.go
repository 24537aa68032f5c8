//go:build linux && long

package e2e

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/atoll-project/atoll/e2e/harness"
)

// apiCaller calls the API as a kubeconfig that is fetched now would, with names looked up in the test's zone.
func (s *sites) apiCaller(t *testing.T, c *harness.Cluster) (url string, call func(context.Context) error) {
	config, err := clientcmd.RESTConfigFromKubeConfig([]byte(c.Atoll("kubeconfig")))
	if err != nil {
		t.Fatal(err)
	}
	credentials, err := rest.TLSConfigFor(config)
	if err != nil {
		t.Fatal(err)
	}
	client := &http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{
		TLSClientConfig: credentials, DisableKeepAlives: true,
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			if host, port, _ := net.SplitHostPort(address); strings.HasSuffix(host, ".example") {
				ips, err := s.dns.Lookup(ctx, host)
				if len(ips) == 0 {
					return nil, errors.Join(err, errors.New(host+" does not resolve"))
				}
				address = net.JoinHostPort(ips[0].String(), port)
			}
			return new(net.Dialer).DialContext(ctx, network, address)
		},
	}}
	return config.Host, func(ctx context.Context) error {
		request, _ := http.NewRequestWithContext(ctx, http.MethodGet, config.Host+"/api", nil)
		response, err := client.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return fmt.Errorf("it answers %s", response.Status)
		}
		return nil
	}
}

func refetches(p harness.Plan) bool {
	return slices.ContainsFunc(p.Steps, func(s harness.Step) bool { return strings.Contains(s.Reason, "must be fetched again") })
}

func (s *sites) endpoint(t *testing.T, c *harness.Cluster) {
	const onMachines = "  api:\n    pools: [control]\n    names: {api.shop.example: {}}\n    listeners: {api: {port: 6443, to: api}}\n"
	const atCloud = `  cloud:
    provider: east
    names: {api.shop.example: {}}
    listeners:
      api: {port: 6443, to: api}
      proxied: {port: 81, to: {pools: [web], port: 30081}, proxyProtocol: v2}
      udp: {port: 81, protocol: udp, to: {pools: [web], port: 30082}}
`
	_, direct := s.apiCaller(t, c)
	c.Edit("balancers:\n", "balancers:\n"+onMachines)
	c.Edit("version: 1.34.3\n", "version: 1.34.3\n  api: {balancer: api}\n")
	c.Apply()
	url, named := s.apiCaller(t, c)
	if err := errors.Join(direct(t.Context()), named(t.Context())); err != nil || url != "https://api.shop.example:6443" {
		t.Fatalf("after attaching, kubeconfigs point at %s: %v", url, err)
	}

	wantNoFailure(t, "moving the endpoint to the cloud's balancer", func() {
		c.Edit(onMachines, atCloud)
		c.Edit("balancer: api}", "balancer: cloud}")
		if refetches(c.Apply()) {
			t.Error("the name stays, and yet the plan asks for new kubeconfigs")
		}
	}, named)
	cloud := harness.JSON[harness.Status](c, "status").Balancers["cloud"].Addresses[0]
	wantAnswers(t, c, "tcp", netip.AddrPortFrom(cloud, 81), "", "shop-web-1 v2 ")
	wantAnswers(t, c, "udp", netip.AddrPortFrom(cloud, 81), "hello", "shop-web-1")
	if isOpen(machine(c, "shop-web-1").Address, "30081") {
		t.Error("the node port is open to more than the balancer")
	}

	c.Edit("  cloud:\n", "  renamed:\n    renamedFrom: cloud\n")
	c.Edit("balancer: cloud}", "balancer: renamed}")
	c.Edit("api.shop.example", "k8s.shop.example")
	renaming := c.Apply()
	url, renamed := s.apiCaller(t, c)
	if ips, _ := s.dns.Lookup(t.Context(), "k8s.shop.example"); !refetches(renaming) || renamed(t.Context()) != nil || named(t.Context()) == nil || !slices.Equal(ips, []netip.Addr{cloud}) {
		t.Errorf("after renaming, kubeconfigs point at %s, which is %v: %+v", url, ips, renaming)
	}

	before, after, _ := strings.Cut(c.Read("cluster.yaml"), "  renamed:\n")
	c.Write("cluster.yaml", strings.Replace(before, "  api: {balancer: renamed}\n", "", 1)+after[strings.Index(after, "  www:\n"):])
	if detaching := c.Apply(); !refetches(detaching) || direct(t.Context()) != nil || isOpen(cloud.String(), "6443") {
		t.Errorf("after detaching, the API is not on its machine alone: %+v", detaching)
	}
}

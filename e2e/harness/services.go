//go:build linux

package harness

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
)

// Create applies a manifest.
func (c *Cluster) Create(manifest string) {
	c.t.Helper()
	c.Write("manifest.yaml", manifest)
	c.Kubectl("apply", "-f", "manifest.yaml")
}

// Service is the manifest of one of type LoadBalancer for the pods of balanced.yaml. Both texts are the inside of a YAML mapping.
func Service(name, annotations, settings string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: Service, metadata: {name: %s, annotations: {%s}}, spec: {type: LoadBalancer, selector: {app: balanced}, %s}}\n", name, annotations, settings)
}

// Ingress waits for a Service's addresses.
func (c *Cluster) Ingress(service string) (ips []netip.Addr) {
	c.t.Helper()
	c.Eventually("the Service "+service+" to have an address", func() error {
		ips = nil
		for text := range strings.FieldsSeq(c.Kubectl("get", "service", service, "-o", "jsonpath={.status.loadBalancer.ingress[*].ip}")) {
			ips = append(ips, netip.MustParseAddr(text))
		}
		if len(ips) == 0 {
			return errors.New(c.Kubectl("events", "--all-namespaces", "--types=Warning"))
		}
		return nil
	})
	return ips
}

// AwaitText waits until a text is in what a function returns.
func (c *Cluster) AwaitText(text string, in func() string) {
	c.t.Helper()
	c.Eventually(fmt.Sprintf("%q", text), func() error {
		if got := in(); !strings.Contains(got, text) {
			return errors.New("it is not in:\n" + got)
		}
		return nil
	})
}

// AwaitEvent waits for one with a text, as in AwaitEvent("service/web", "left out").
func (c *Cluster) AwaitEvent(object, text string) {
	c.t.Helper()
	c.AwaitText(text, func() string { return c.Kubectl("events", "--for", object) })
}

// AwaitSettled waits until the plan is empty.
func (c *Cluster) AwaitSettled() {
	c.t.Helper()
	c.Eventually("an empty plan", func() error { return c.Run("plan", "--exit-code").Err() })
}

// LogControllersOnFailure must be called after the cluster is made, so that it comes before its destruction.
func (c *Cluster) LogControllersOnFailure() {
	c.t.Cleanup(func() {
		if !c.t.Failed() {
			return
		}
		for line := range strings.Lines(c.Run("machine", "list").Stdout) {
			if strings.Contains(line, "control-plane") {
				c.t.Log(c.Run("machine", "ssh", strings.Fields(line)[0], "--", "journalctl --unit atoll-controller --output cat --lines 150"))
			}
		}
	})
}

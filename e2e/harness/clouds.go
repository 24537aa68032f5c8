//go:build linux

package harness

import (
	"fmt"
	"net/netip"
	"strings"
)

// Host is the address that the simulator listens on, where its machines reach the host.
func (s Simulator) Host() netip.Addr {
	return netip.MustParseAddrPort(strings.TrimPrefix(s.URL, "http://")).Addr()
}

// CloudsYAML has the entry geneva, for an OpenStack simulator.
func (s Simulator) CloudsYAML() string {
	return fmt.Sprintf("clouds: {geneva: {auth: {auth_url: %s/v3, username: demo, project_name: demo, password: %s}}}", s.URL, Token)
}

package render

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/atoll-project/atoll/internal/nodedoc"
	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

// The description tells the agent which configuration the running process has. A
// connection that a backend refuses or ignores goes to another, so clients need not wait for a check.
const haproxyHead = `global
	description %s
	log stdout format raw daemon notice
	stats socket ` + nodedoc.HAProxySocket + ` mode 600 level user
	user haproxy
	group haproxy

defaults
	mode tcp
	log global
	option tcpka
	option redispatch 1
	retries 3
	timeout connect 2s
	timeout check 2s
	default-server inter 1s fall 3 rise 2
`

func (b *builder) haproxy(fronts []world.Front) {
	var text strings.Builder
	// The controller probes this, which the firewall opens only to the mesh.
	fmt.Fprintf(&text, "\nfrontend pulse\n\tbind :%d\n\ttcp-request connection reject\n", nodedoc.PulsePort)
	for _, front := range fronts {
		for _, l := range front.Listeners {
			fmt.Fprintf(&text, "\nlisten %s\n", front.ID(l))
			for _, address := range front.Addresses {
				// transparent binds a floating address that is on another machine just now.
				fmt.Fprintf(&text, "\tbind %s:%d transparent\n", address, b.boundPort(l))
			}
			writeListener(&text, l)
		}
	}
	const program = "/usr/sbin/haproxy"
	config := b.checked(nodedoc.HAProxyConfig, fmt.Sprintf(haproxyHead, nodedoc.Digest(haproxyHead, text.String()))+text.String(), program, "-c", "-f")
	b.Document.Packages = append(b.Document.Packages, "haproxy")
	b.balancing(service{
		name: nodedoc.HAProxyUnit, description: "HAProxy", command: []string{program, "-Ws", "-f", config},
		// On USR1 it stops listening, and serves its connections to their end.
		settings: append(tracking(nodedoc.HAProxyUnit), "KillMode=mixed", "KillSignal=SIGUSR1", "TimeoutStopSec=30", "SuccessExitStatus=143"),
	}, config, "USR2")
}

func writeListener(text *strings.Builder, l world.Listener) {
	line := func(format string, args ...any) { fmt.Fprintf(text, "\t"+format+"\n", args...) }
	for _, allowed := range l.Allow {
		line("acl allowed src %s", allowed)
	}
	if len(l.Allow) > 0 {
		line("tcp-request connection reject unless allowed")
	}
	line("balance %s", cmp.Or(map[string]string{"least-connections": "leastconn", "source-ip": "source\n\thash-type consistent"}[l.Algorithm], "roundrobin"))
	line("timeout client %dms", l.Idle.Milliseconds())
	line("timeout server %dms", l.Idle.Milliseconds())
	options := "check"
	// With a port of its own, a check is sent no PROXY header.
	if l.Check.Port != l.BackendPort {
		options += fmt.Sprint(" port ", l.Check.Port)
	}
	if l.Check.Protocol != spec.TCP {
		line("option httpchk")
		// The URI is a log format, in which a percent sign is doubled.
		line("http-check send meth GET uri-lf '%s' ver HTTP/1.1 hdr Host localhost", strings.ReplaceAll(l.Check.Path, "%", "%%"))
	}
	if l.Check.Status != 0 {
		line("http-check expect status %d", l.Check.Status)
	}
	if l.Check.Protocol == spec.HTTPS {
		options += " check-ssl verify none"
	}
	options += map[string]string{"v1": " send-proxy", "v2": " send-proxy-v2"}[l.ProxyProtocol]
	for _, backend := range l.Backends {
		// The hash goes by the ID, which must not depend on the other backends.
		id := 0
		for _, part := range backend.Address.AsSlice() {
			id = (id<<8 | int(part)) & (1<<20 - 1)
		}
		line("server %s %s:%d id %d %s", backend.Name, backend.Address, l.BackendPort, id+1, options)
	}
}

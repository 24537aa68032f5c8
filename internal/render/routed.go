package render

import (
	"fmt"
	"strings"

	"github.com/atoll-project/atoll/internal/nodedoc"
	"github.com/atoll-project/atoll/internal/world"
)

// A local route makes the machine take an address's packets, and never use the address for its own connections.
// The protocol number marks Atoll's routes, and one that stays is never removed in between.
const routedScript = `set -eu
wanted='%s'
[ "${1-}" != stop ] || wanted=
for address in $wanted; do
	ip route replace local "$address" dev lo table local proto 177
done
for address in $(ip route show table all proto 177 | cut -d' ' -f2); do
	case " $wanted " in
	*" $address "*) ;;
	*) ip route delete local "$address" dev lo table local proto 177 ;;
	esac
done
`

const routedUnitText = `[Unit]
Description=Atoll addresses: the floating ones that a cloud may route here
After=network.target atoll-traffic.service

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/bin/sh %[1]s
ExecReload=/bin/sh %[1]s
ExecStop=/bin/sh %[1]s stop

[Install]
WantedBy=multi-user.target
`

// routed makes the machine answer for addresses all the time, so that a move is the cloud's call alone.
func (b *builder) routed(floating []world.Floating) {
	var ips []string
	for _, f := range floating {
		ips = append(ips, f.IP.String())
	}
	script := b.checked("/etc/atoll/addresses.sh", fmt.Sprintf(routedScript, strings.Join(ips, " ")), "/bin/sh", "-n")
	b.Document.Packages = append(b.Document.Packages, "iproute2")
	b.Document.Units = append(b.Document.Units, nodedoc.Unit{
		Name: "atoll-addresses", Text: fmt.Sprintf(routedUnitText, script), Reloads: []string{script}, Blocking: true,
		Probe: []string{"ip", "route", "show", "table", "all", "proto", "177"},
	})
}

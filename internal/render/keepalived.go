package render

import (
	"fmt"
	"hash/crc32"
	"net/netip"
	"strings"

	"github.com/atoll-project/atoll/internal/nodedoc"
	"github.com/atoll-project/atoll/internal/world"
)

const keepalivedHead = `global_defs {
	vrrp_version 3
	vrrp_garp_master_delay 1
	vrrp_garp_master_refresh 10
	vrrp_no_swap
}
`

// Three missed adverts and a little more make a holder count as dead: about 0.7 s.
// With nopreempt, a machine that comes back takes nothing from one that serves.
const vrrpInstance = `
vrrp_instance %[1]s {
	state BACKUP
	nopreempt
	interface %[2]s
	virtual_router_id %[3]d
	priority %[4]d
	advert_int 0.2
	unicast_src_ip %[5]s
	unicast_peer {
%[6]s	}
	virtual_ipaddress {
		%[7]s
	}
	track_file {
%[8]s	}
}
`

// keepalived returns the addresses whose interfaces its configuration refers to.
func (b *builder) keepalived(floating []world.Floating, tracked []string) []netip.Addr {
	own := b.m.Server.OnLink()
	links, text, tracks := []netip.Addr{own}, keepalivedHead, ""
	for _, unit := range tracked {
		text += fmt.Sprintf("\ntrack_file %s {\n\tfile %s\n\tinit_file 1\n}\n", unit, downFile(unit))
		tracks += "\t\t" + unit + " weight 0\n"
	}
	taken := map[uint32]bool{}
	for _, f := range floating {
		// Every peer must come to the same ID, from the address alone if it can.
		id := crc32.ChecksumIEEE(f.IP.AsSlice()) % 255
		for taken[id] && len(taken) < 255 {
			id = (id + 1) % 255
		}
		taken[id], links = true, append(links, f.IP)
		var peers strings.Builder
		for _, peer := range f.Peers {
			fmt.Fprintf(&peers, "\t\t%s\n", peer)
		}
		// With no peer keepalived would fall back to multicast, and meet others' routers.
		if len(f.Peers) == 0 {
			fmt.Fprintf(&peers, "\t\t%s\n", own)
		}
		address := fmt.Sprintf("%s/32 dev %s", f.IP, nodedoc.LinkOf(f.IP))
		if f.IP.Is6() {
			// A deprecated address is never the source of the machine's own connections.
			address = fmt.Sprintf("%s/64 dev %s preferred_lft 0", f.IP, nodedoc.LinkOf(f.IP))
		}
		// An advert needs an address of its own family. There a link-local one stands in, and the real one moves along with it.
		if f.IP.Is4() != own.Is4() {
			standIn := fmt.Sprintf("169.254.213.%d/32 scope link", id)
			if own.Is6() {
				standIn = fmt.Sprintf("fe80::a701:%x/64", id)
			}
			address = standIn + "\n\t}\n\tvirtual_ipaddress_excluded {\n\t\t" + address
		}
		text += fmt.Sprintf(vrrpInstance, "ip-"+f.IP.String(), nodedoc.LinkOf(own), id+1, 250-b.m.Entry.Slot%100, own, &peers, address, tracks)
	}
	const program = "/usr/sbin/keepalived"
	config := b.checked("/etc/atoll/keepalived.conf", text, program, "--config-test", "--use-file")
	b.Document.Packages = append(b.Document.Packages, "keepalived")
	b.balancing(service{
		name: nodedoc.KeepalivedUnit, description: "keepalived", after: append(tracked, "atoll-traffic", nodedoc.MeshUnit),
		command: []string{program, "--dont-fork", "--vrrp", "--use-file", config},
		// A late advert is a false failover, so it comes before all other work.
		settings: []string{"Nice=-20", "CPUWeight=10000"},
	}, config, "HUP")
	return links
}

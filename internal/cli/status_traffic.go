package cli

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/atoll-project/atoll/internal/plan"
	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

// trafficStatus has an entry for each address, balancer and name of the spec.
type trafficStatus struct {
	Addresses map[string]addressStatus  `json:"addresses"`
	Balancers map[string]balancerStatus `json:"balancers"`
	Names     map[string]nameStatus     `json:"names"`
}

type addressStatus struct {
	IP netip.Addr `json:"ip"`
	// Holder is a machine or a cloud's balancer, and empty if none has the address.
	Holder string `json:"holder"`
}

type balancerStatus struct {
	// Addresses lists those that are known to serve.
	Addresses []netip.Addr `json:"addresses"`
	// Machines lists those that run it, and is empty for a cloud's.
	Machines  []string                  `json:"machines"`
	Listeners map[string]listenerStatus `json:"listeners"`
	Problem   string                    `json:"problem,omitempty"`
}

type listenerStatus struct {
	Port     int      `json:"port"`
	Protocol string   `json:"protocol"`
	Backends []string `json:"backends"`
	// Up lists the backends that pass their check from some machine. It is null for a cloud's balancer.
	Up []string `json:"up"`
}

type nameStatus struct {
	Addresses []netip.Addr `json:"addresses"`
	Problem   string       `json:"problem,omitempty"`
}

func trafficOf(cluster *spec.Cluster, w *world.World, health plan.Health) trafficStatus {
	st := trafficStatus{map[string]addressStatus{}, map[string]balancerStatus{}, map[string]nameStatus{}}
	holders := map[netip.Addr]string{}
	for name := range cluster.Balancers {
		b := balancerStatus{Addresses: append([]netip.Addr{}, health.Listening[name]...), Machines: []string{}, Listeners: map[string]listenerStatus{}}
		if cloud, exists := plan.BalancerOf(cluster, w, name); exists {
			b.Problem = cloud.Fault
			b.add(world.Front{Listeners: cloud.Listeners}, nil)
			for _, ip := range cloud.Floating {
				holders[ip] = name
			}
		}
		st.Balancers[name] = b
	}
	for _, machine := range w.Names() {
		report := w.Machines[machine].Agent.Value.Traffic
		for _, ip := range report.Held {
			holders[ip] = machine
		}
		for _, front := range report.Fronts {
			if b, inSpec := st.Balancers[front.Balancer]; inSpec {
				if b.Machines = append(b.Machines, machine); report.Problem != "" {
					b.Problem = machine + ": " + report.Problem
				}
				b.add(front, &report)
				st.Balancers[front.Balancer] = b
			}
		}
	}
	for name := range cluster.Addresses {
		address, _ := plan.AddressOf(cluster, w, name)
		for _, machine := range w.Names() {
			if server, exists := w.Server(machine); exists && server.ID == address.Target {
				holders[address.IP] = machine
			}
		}
		st.Addresses[name] = addressStatus{address.IP, holders[address.IP]}
	}
	for zone := range cluster.DNS {
		for _, name := range cluster.NamesIn(zone) {
			n := nameStatus{Addresses: append([]netip.Addr{}, w.Zones[zone].Value[name].Addresses...)}
			if w.Zones[zone].Is != world.Present {
				n.Problem = w.Zones[zone].Why()
			}
			st.Names[name] = n
		}
	}
	return st
}

// add takes in what one place says. report is nil for a cloud.
func (b *balancerStatus) add(front world.Front, report *world.TrafficReport) {
	union := func(lists ...[]string) []string {
		return append([]string{}, slices.Compact(slices.SortedFunc(slices.Values(slices.Concat(lists...)), world.CompareNames))...)
	}
	for _, l := range front.Listeners {
		st := b.Listeners[l.Name]
		for _, backend := range l.Backends {
			st.Backends = append(st.Backends, backend.Name)
		}
		if st.Port, st.Protocol, st.Backends = l.Port, l.Protocol, union(st.Backends); report != nil {
			st.Up = union(st.Up, report.Up[front.ID(l)])
		}
		b.Listeners[l.Name] = st
	}
}

func joinIPs(ips []netip.Addr, ifNone string) string {
	return cmp.Or(strings.ReplaceAll(strings.Trim(fmt.Sprint(ips), "[]"), " ", ", "), ifNone)
}

func (st trafficStatus) rows() (rows [][]string) {
	for _, name := range slices.Sorted(maps.Keys(st.Names)) {
		rows = append(rows, []string{"Name", name + ": " + cmp.Or(st.Names[name].Problem, joinIPs(st.Names[name].Addresses, "not published"))})
	}
	for _, name := range slices.Sorted(maps.Keys(st.Addresses)) {
		text := "not allocated"
		if a := st.Addresses[name]; a.IP.IsValid() {
			text = a.IP.String() + ", held by " + cmp.Or(a.Holder, "nobody")
		}
		rows = append(rows, []string{"Address", name + ": " + text})
	}
	for _, name := range slices.Sorted(maps.Keys(st.Balancers)) {
		b := st.Balancers[name]
		problem, _, _ := strings.Cut(b.Problem, "\n")
		rows = append(rows, []string{"Balancer", strings.TrimSuffix(name+": "+joinIPs(b.Addresses, "not listening")+"; "+problem, "; ")})
		for _, id := range slices.Sorted(maps.Keys(b.Listeners)) {
			l := b.Listeners[id]
			text := fmt.Sprintf("  %s (%s %d): %s", id, l.Protocol, l.Port, spec.Counted(len(l.Backends), "backend"))
			if l.Up != nil {
				text += fmt.Sprintf(", %d up", len(l.Up))
			}
			rows = append(rows, []string{"", text})
		}
	}
	return rows
}

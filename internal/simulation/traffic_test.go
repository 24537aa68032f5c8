package simulation

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/atoll-project/atoll/internal/nodedoc"
	"github.com/atoll-project/atoll/internal/provider"
	"github.com/atoll-project/atoll/internal/world"
)

const (
	// electionTime is how long a machine takes to find that an address has no holder.
	electionTime = time.Second
	foreignName  = "mail.sim.example"
)

// entrances is the part of reality that traffic passes through.
type entrances struct {
	addresses []world.Address
	balancers []world.Balancer
	names     world.Zone
	// cached is when the last resolver forgets each address that has been withdrawn.
	cached map[netip.Addr]time.Time
}

func (r *reality) newIP() netip.Addr {
	n := r.next()
	return netip.AddrFrom4([4]byte{192, 168, byte(n >> 8), byte(n)})
}

func (r *reality) sharers(ip netip.Addr) []*server {
	return slices.DeleteFunc(r.own(), func(s *server) bool { _, shares := s.traffic.Share(ip); return !shares || !s.alive() })
}

// served reports whether a connection to an address finds a listener, now or after an election.
func (r *reality) served(ip netip.Addr) bool {
	if a := r.routed(ip); a != nil {
		return r.targetServes(a)
	}
	return slices.ContainsFunc(r.sharers(ip), func(s *server) bool { return r.admits(s, ip) }) ||
		slices.ContainsFunc(r.balancers, func(b world.Balancer) bool { return b.Address == ip || slices.Contains(b.Floating, ip) }) ||
		slices.ContainsFunc(r.servers, func(s *server) bool { return s.alive() && s.Reach() == ip && s.traffic.Binds(ip) && r.admits(s, ip) })
}

// resolved lists the addresses that some resolver has for one of the cluster's names.
func (r *reality) resolved() (ips []netip.Addr) {
	for name, records := range r.names {
		if name != foreignName {
			ips = append(ips, records.Addresses...)
		}
	}
	for ip, until := range r.cached {
		if time.Now().Before(until) {
			ips = append(ips, ip)
		}
	}
	return ips
}

// keepingTraffic fails if an effect leaves an address unserved that clients still go to.
func (p *process) keepingTraffic(call string, effect func() error) error {
	served := slices.DeleteFunc(p.resolved(), func(ip netip.Addr) bool { return !p.served(ip) })
	err := effect()
	// A balancer's only machine reboots where it is.
	if strings.HasPrefix(call, "reboot ") && len(slices.DeleteFunc(p.own(), func(s *server) bool { return !s.alive() || len(s.traffic.Fronts) == 0 })) == 0 {
		return err
	}
	// An address that stays in the spec has a gap on its way between a cloud's balancer and
	// another, and so does one whose machines have been allowed to go first.
	for _, ip := range served {
		if !p.served(ip) && !p.mayGap(call, ip) && !p.rebuilding && time.Since(p.lastBlow) > reactionTime && !p.dead && !p.Late {
			p.violate("%s left %s unserved while a name leads to it", call, ip)
		}
	}
	return err
}

func (p *process) mayGap(call string, ip netip.Addr) bool {
	for _, b := range p.goal.Spec.Balancers {
		if len(b.Addresses) > 0 && slices.ContainsFunc(p.addresses, func(a world.Address) bool { return a.IP == ip }) && !p.goal.Destroy {
			changesKind := b.Provider != "" || strings.Contains(call, " balancer ")
			return (changesKind && p.routed(ip) == nil) || (b.Provider == "" && p.goal.Spec.Pools[b.Pools[0]].Rollout.Unavailable > 0) || p.wounded
		}
	}
	return false
}

func (r *reality) trafficReport(s *server) world.TrafficReport {
	report := world.TrafficReport{Traffic: s.traffic, Digest: s.trafficDigest, Up: map[string][]string{}}
	for _, f := range s.traffic.Floating {
		if holder := r.sharers(f.IP)[0]; holder == s && !f.Routed && (time.Since(s.sharesSince) > electionTime || len(r.sharers(f.IP)) > 1) {
			report.Held = append(report.Held, f.IP)
		}
	}
	for _, front := range s.traffic.Fronts {
		for _, l := range front.Listeners {
			for _, backend := range r.own() {
				if l.Has(backend.name()) && meshed(s, backend) {
					report.Up[front.ID(l)] = append(report.Up[front.ID(l)], backend.name())
				}
			}
		}
	}
	return report
}

func (a agents) SendTraffic(ctx context.Context, target world.Server, traffic nodedoc.Traffic, _ func(string)) (report world.Report, err error) {
	err = a.onMachine(ctx, "send traffic to", target, func(s *server) error {
		var next world.Traffic
		if len(traffic.Model) > 0 {
			if err := json.Unmarshal(traffic.Model, &next); err != nil {
				return err
			}
		}
		a.checkPart(s, next)
		s.traffic, s.trafficDigest = next, traffic.Digest
		report = a.report(s)
		return nil
	})
	return report, err
}

func (p *process) checkPart(s *server, next world.Traffic) {
	bound := map[string]bool{}
	for _, front := range next.Fronts {
		for _, l := range front.Listeners {
			for _, ip := range front.Addresses {
				if socket := fmt.Sprint(ip, l.Protocol, l.Port); bound[socket] {
					p.violate("%s binds %s twice", s.name(), socket)
				} else {
					bound[socket] = true
				}
			}
		}
	}
	for _, f := range next.Floating {
		if !next.Binds(f.IP) {
			p.violate("%s may hold %s, and does not listen on it", s.name(), f.IP)
		}
		if _, had := s.traffic.Share(f.IP); had || (f.Routed && p.routed(f.IP) != nil) {
			continue
		}
		if s.sharesSince = time.Now(); !p.admits(s, f.IP) && !p.dead && !p.Late {
			p.violate("%s may hold %s, and the cloud does not let it", s.name(), f.IP)
		}
		deaf := slices.ContainsFunc(p.sharers(f.IP), func(other *server) bool {
			share, _ := other.traffic.Share(f.IP)
			return !slices.Contains(share.Peers, s.Reach())
		})
		if (deaf || slices.ContainsFunc(p.balancers, func(b world.Balancer) bool { return slices.Contains(b.Floating, f.IP) })) && !p.wounded {
			p.violate("%s takes %s while another holds it", s.name(), f.IP)
		}
	}
}

// checkNoBackend is the rule "out of the balancers before a machine goes".
func (p *process) checkNoBackend(s *server) {
	var listeners []world.Listener
	for _, b := range p.balancers {
		listeners = append(listeners, b.Listeners...)
	}
	for _, host := range p.own() {
		for _, front := range host.traffic.Fronts {
			if host.alive() && !p.asked["forget "+host.name()] {
				listeners = append(listeners, front.Listeners...)
			}
		}
	}
	if s.alive() && s.doc != nil && !p.excused() && !p.wounded && slices.ContainsFunc(listeners, func(l world.Listener) bool { return l.Has(s.name()) }) {
		p.violate("%s is deleted while it is a backend", s.name())
	}
}

func (a agents) AwaitIdle(ctx context.Context, target world.Server, _ []int, _ time.Duration, _ func(string)) error {
	return a.onMachine(ctx, "await idle on", target, func(*server) error { return nil })
}

func (agents) Part(world.Server) {}

func (a api) Certifies(ctx context.Context, via []world.Server, _ string) error {
	return a.read(ctx, "ask for certificates", func() error { _, err := a.reachAPI(via); return err })
}

func (a api) Verify(ctx context.Context, at netip.AddrPort, _ string) error {
	return a.read(ctx, "verify "+at.String(), func() error {
		if !a.served(at.Addr()) {
			return errors.New("connection refused")
		}
		return nil
	})
}

func (c cloud) PutAddress(ctx context.Context, req provider.AddressRequest) (world.Address, error) {
	made := make(chan world.Address, 1)
	err := c.write(ctx, "put address "+req.Name, true, func() error {
		address := req.Address
		address.Holders = c.existing(req.Holders)
		i := slices.IndexFunc(c.addresses, func(a world.Address) bool {
			return a.ID == req.ID || (req.ID == "" && a.Owner == req.Owner && (a.IP == req.IP || (a.Name == req.Name && !a.Borrowed && !req.Borrowed)))
		})
		switch {
		case i >= 0:
			address.ID, address.IP, address.Target = c.addresses[i].ID, c.addresses[i].IP, c.addresses[i].Target
			address.Inside = c.addresses[i].Inside
			c.addresses[i] = address
		case req.ID != "" || !c.hasNetwork(req.NetworkID):
			return errors.New("there is no such address or network")
		default:
			if address.ID = fmt.Sprint("ip-", c.next()); !req.Borrowed {
				address.IP = c.newIP()
			}
			if c.translates(c.site) {
				address.Inside = c.newIP()
			}
			c.addresses = append(c.addresses, address)
		}
		made <- address
		return nil
	})
	return answer(made, err)
}

func (r *reality) hasNetwork(id string) bool {
	return slices.ContainsFunc(r.networks, func(n world.Network) bool { return n.ID == id })
}

func (c cloud) DeleteAddress(ctx context.Context, owner world.Owner, id string) error {
	if err := c.locked(func() error {
		if slices.ContainsFunc(c.addresses, func(a world.Address) bool { return a.ID == id && (a.Keep || a.Borrowed) }) {
			c.violate("the kept or borrowed address %s was deleted", id)
		}
		return nil
	}); err != nil {
		return err
	}
	return c.ReleaseAddress(ctx, owner, id)
}

func (c cloud) ReleaseAddress(ctx context.Context, _ world.Owner, id string) error {
	return c.write(ctx, "remove address "+id, true, func() error {
		c.addresses = slices.DeleteFunc(slices.Clone(c.addresses), func(a world.Address) bool {
			if a.ID == id && slices.Contains(c.resolved(), a.IP) && !c.dead && !c.Late {
				c.violate("the address %s goes while a name leads to it", a.IP)
			}
			return a.ID == id
		})
		return nil
	})
}

func (c cloud) PutBalancer(ctx context.Context, req provider.BalancerRequest) (world.Balancer, error) {
	made := make(chan world.Balancer, 1)
	err := c.write(ctx, "put balancer "+req.Name, true, func() error {
		i := slices.IndexFunc(c.balancers, func(b world.Balancer) bool {
			return b.ID == req.ID || (req.ID == "" && b.Name == req.Name && b.Sole == req.Sole)
		})
		if i < 0 && (req.ID != "" || !c.hasNetwork(req.NetworkID)) {
			return errors.New("there is no such balancer or network")
		} else if i < 0 {
			address := c.newIP()
			i, c.balancers = len(c.balancers), append(c.balancers, world.Balancer{
				ID: fmt.Sprint("lb-", c.next()), Owner: req.Owner, Address: address, Sources: []netip.Prefix{netip.PrefixFrom(address, 32)},
			})
		}
		for _, ip := range req.Floating {
			if c.translates(c.site) && ip != req.Sole {
				c.violate("balancer %s is for %s, and is given %s", req.Name, req.Sole, ip)
			} else if a := c.routed(ip); a != nil {
				c.lead(a, c.balancers[i].ID)
			} else if !slices.Contains(c.balancers[i].Floating, ip) && c.served(ip) && !c.dead && !c.Late && !c.wounded {
				c.violate("balancer %s takes %s while another holds it", req.Name, ip)
			}
		}
		c.balancers[i].BalancerSettings = req.BalancerSettings
		made <- c.balancers[i]
		return nil
	})
	return answer(made, err)
}

func (c cloud) DeleteBalancer(ctx context.Context, _ world.Owner, id string) error {
	return c.write(ctx, "delete balancer "+id, true, func() error {
		c.balancers = slices.DeleteFunc(slices.Clone(c.balancers), func(b world.Balancer) bool { return b.ID == id })
		return nil
	})
}

// zone writes whatever it is told to over whatever it expects, so that only the planner spares others' names.
type zone struct{ *process }

func (z zone) Read(ctx context.Context, _ string, wanted []string) (names world.Zone, err error) {
	err = z.read(ctx, "read the zone", func() error {
		names = maps.Clone(z.names)
		if !slices.Contains(wanted, foreignName) {
			delete(names, foreignName)
		}
		for _, name := range wanted {
			names[name] = z.names[name]
		}
		return nil
	})
	return names, err
}

func (z zone) Write(ctx context.Context, _, name string, from, to world.Name) error {
	return z.write(ctx, "write "+name+" as "+fmt.Sprint(to), false, func() error {
		have := z.names[name]
		if fmt.Sprint(have) != fmt.Sprint(from) {
			return errors.New("its records have changed")
		}
		if name == foreignName {
			z.violate("another's name was written")
		}
		for _, ip := range to.Addresses {
			if !slices.Contains(have.Addresses, ip) && !z.served(ip) && time.Since(z.lastBlow) > reactionTime && !z.wounded {
				z.violate("%s is published at %s, where nothing listens", name, ip)
			}
		}
		for _, ip := range have.Addresses {
			if until := time.Now().Add(have.TTL); !slices.Contains(to.Addresses, ip) && until.After(z.cached[ip]) {
				z.cached[ip] = until
			}
		}
		if z.names[name] = to; to.Owner == "" {
			delete(z.names, name)
		}
		return nil
	})
}

// checkEntrances judges a converged cluster's names and balancers by reality.
func (r *reality) checkEntrances() {
	wanted := r.spec.NamesIn(zoneName)
	for _, name := range wanted {
		if ips := r.names[name].Addresses; len(ips) == 0 || len(r.names[name].Withdrawn) > 0 || slices.ContainsFunc(ips, func(ip netip.Addr) bool { return !r.served(ip) }) {
			r.violate("the name %s is %+v", name, r.names[name])
		}
	}
	atCloud, backends := 0, 0
	for _, b := range r.spec.Balancers {
		if b.Provider != "" {
			atCloud++
		}
		backends = r.spec.Pools[b.Listeners["http"].To.Pools[0]].Count
	}
	if len(r.names) != len(wanted)+1 || len(r.balancers) != atCloud {
		r.violate("there are the names %v and the balancers %+v", r.names, r.balancers)
	}
	fronts := []world.Front{}
	for _, b := range r.balancers {
		fronts = append(fronts, world.Front{Balancer: b.Name, Listeners: b.Listeners})
	}
	for _, s := range r.own() {
		fronts = append(fronts, s.traffic.Fronts...)
	}
	for _, front := range fronts {
		if _, inSpec := r.spec.Balancers[front.Balancer]; !inSpec || len(front.Listeners) != 2 ||
			len(front.Listeners[0].Backends) != r.spec.ControlPlaneCount() || len(front.Listeners[1].Backends) != backends {
			r.violate("a balancer is not as specified: %+v", front)
		}
	}
}

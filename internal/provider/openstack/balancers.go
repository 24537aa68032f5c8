package openstack

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/loadbalancers"

	"github.com/atoll-project/atoll/internal/cloudhttp"
	"github.com/atoll-project/atoll/internal/keystone"
	"github.com/atoll-project/atoll/internal/pick"
	"github.com/atoll-project/atoll/internal/provider"
	"github.com/atoll-project/atoll/internal/world"
)

// A balancer's ID is the key in its tags, which a successor shares with the one that has failed.
const (
	keyTag     = "atoll-key"
	privateTag = "atoll-private"
	soleTag    = "atoll-sole"
	subnetTag  = "atoll-subnet"
)

// The provisioning statuses that are not pending.
const (
	active  = "ACTIVE"
	inError = "ERROR"
	deleted = "DELETED"
)

type balancer = loadbalancers.LoadBalancer

func (c call) everyBalancer(ctx context.Context) ([]balancer, error) {
	all, err := keystone.List(ctx, loadbalancers.List(c.Octavia, loadbalancers.ListOpts{ProjectID: c.Session.Project}), loadbalancers.ExtractLoadBalancers)
	slices.SortFunc(all, func(a, b balancer) int { return cmp.Or(a.CreatedAt.Compare(b.CreatedAt), cmp.Compare(a.ID, b.ID)) })
	return pick.Where(all, func(b balancer) bool { return b.ProjectID == c.Session.Project && b.ProvisioningStatus != deleted }), err
}

// listBalancers lists the oldest first.
func (c call) listBalancers(ctx context.Context) ([]balancer, error) {
	if offers, err := c.readCatalog(ctx); err != nil || c.Octavia == nil || offers.barred {
		return nil, err
	}
	return c.everyBalancer(ctx)
}

// withKey lists a balancer and any successor. It fails if they are another's.
func (c call) withKey(ctx context.Context, owner world.Owner, key string) ([]balancer, error) {
	all, err := c.listBalancers(ctx)
	all = pick.Where(all, func(b balancer) bool { return tagsIn(b.Tags)[keyTag] == key })
	if own := pick.Where(all, func(b balancer) bool { return tagsIn(b.Tags).AtSite(owner) }); len(own) > 0 || len(all) == 0 {
		return own, err
	}
	return nil, provider.ErrNotOwned
}

// keyFor follows from the request, so that one that others have deleted gets its floating IP back.
func (c call) keyFor(ctx context.Context, req provider.BalancerRequest, want provider.Tags) (string, error) {
	all, err := c.listBalancers(ctx)
	taken := map[string]bool{}
	for _, b := range all {
		have := tagsIn(b.Tags)
		if have.AtSite(req.Owner) && have[provider.NameTag] == req.Name && have[privateTag] == want[privateTag] && have[soleTag] == want[soleTag] {
			return have[keyTag], nil
		}
		taken[have[keyTag]] = true
	}
	for serial := 0; ; serial++ {
		sum := sha256.Sum256(fmt.Append(nil, req.Owner, req.Name, req.Private, req.Sole, serial))
		if key := fmt.Sprintf("%x", sum[:8]); !taken[key] {
			return key, err
		}
	}
}

// PutBalancer gives the balancer its floating IP last, once it listens.
func (p *Provider) PutBalancer(ctx context.Context, req provider.BalancerRequest) (world.Balancer, error) {
	return with(ctx, p, "set up the load balancer "+req.Name, func(c call) (listed world.Balancer, err error) {
		at, err := c.placeOf(ctx, req.Owner, req.NetworkID, req.SubnetID)
		if err != nil {
			return listed, err
		}
		tags := balancerTags(req, at)
		if req.ID == "" {
			if tags[keyTag], err = c.keyFor(ctx, req, tags); err != nil {
				return listed, err
			}
		}
		if err := c.putBalancer(ctx, req, at, tags); err != nil {
			return listed, err
		}
		// Read back, it shows a setting that the API has taken and not kept.
		var all contents
		if all.balancers, err = c.withKey(ctx, req.Owner, tags[keyTag]); err == nil {
			all.floating, err = c.floatingIPs().all(ctx)
		}
		if err != nil || len(all.balancers) == 0 {
			return listed, cmp.Or(err, errBalancerGone)
		}
		return c.toBalancer(ctx, all.balancers, all)
	})
}

func balancerTags(req provider.BalancerRequest, at site) provider.Tags {
	tags := provider.OwnerTags(req.Owner).With(provider.Tags{provider.NameTag: req.Name, privateTag: strconv.FormatBool(req.Private), subnetTag: at.subnet.CIDR, keyTag: req.ID})
	if req.Sole.IsValid() {
		tags[soleTag] = req.Sole.String()
	}
	return tags
}

var errBalancerGone = errors.New("it does not exist any more; run the command again")

func (c call) putBalancer(ctx context.Context, req provider.BalancerRequest, at site, tags provider.Tags) error {
	former, err := c.withKey(ctx, req.Owner, tags[keyTag])
	if err != nil || (len(former) == 0 && req.ID != "") {
		return cmp.Or(err, errBalancerGone)
	}
	b, err := c.ensureBalancer(ctx, req, at, tags, former)
	if err != nil {
		return err
	}
	if !slices.Equal(flatten(tagsIn(b.Tags), nil), flatten(tags, nil)) || !b.AdminStateUp {
		update := loadbalancers.UpdateOpts{Name: new(nameFor(req.Owner, req.Name)), Tags: new(flatten(tags, b.Tags)), AdminStateUp: new(true)}
		if err := c.whenActive(ctx, b.ID, func() error { return loadbalancers.Update(ctx, c.Octavia, b.ID, update).Err }); err != nil {
			return err
		}
	}
	if err := c.setListeners(ctx, b, req.Listeners); err != nil {
		return err
	}
	if err := c.lead(ctx, req.Owner, req.Floating, b.VipPortID, former); err != nil {
		return err
	}
	if !req.Private && !req.Sole.IsValid() {
		if err := c.ensurePublic(ctx, mark{req.Owner, forBalancer, tags[keyTag]}, b.VipPortID); err != nil {
			return err
		}
	}
	return c.deleteEach(ctx, pick.Where(former, func(other balancer) bool { return other.ID != b.ID }))
}

// ensureBalancer returns the one that is to serve. A failed one goes on serving, as far as it does, until its successor can.
func (c call) ensureBalancer(ctx context.Context, req provider.BalancerRequest, at site, tags provider.Tags, former []balancer) (b balancer, err error) {
	usable := func(b balancer) bool { return b.ProvisioningStatus != inError || !req.Replace }
	if found := pick.First(former, usable); found != nil {
		return *found, nil
	}
	offers, err := c.readCatalog(ctx)
	if err != nil {
		return b, err
	}
	request := loadbalancers.CreateOpts{Name: nameFor(req.Owner, req.Name), VipSubnetID: at.subnet.ID, Provider: offers.driver, Tags: flatten(tags, nil)}
	if len(former) > 0 {
		request.Provider = former[0].Provider
	} else if offers.NoBalancer != "" {
		return b, errors.New("the cloud " + offers.NoBalancer + "; use `pools:`")
	}
	// One with no listener serves nobody, and would only use up the quota.
	if err := c.deleteEach(ctx, pick.Where(former, func(b balancer) bool { return len(b.Listeners) == 0 })); err != nil {
		return b, err
	}
	return cloudhttp.Make(ctx, c.Budget, func() (balancer, error) { return valueOf(loadbalancers.Create(ctx, c.Octavia, request).Extract()) },
		func(ctx context.Context) (*balancer, error) {
			now, err := c.withKey(ctx, req.Owner, tags[keyTag])
			return pick.First(now, func(b balancer) bool {
				return !slices.ContainsFunc(former, func(old balancer) bool { return old.ID == b.ID })
			}), err
		})
}

// isBusy tells a conflict that passes from a duplicate, which only the text does.
func isBusy(err error) bool {
	answer, _ := errors.AsType[*cloudhttp.Error](err)
	return cloudhttp.HasStatus(err, http.StatusConflict) && (strings.Contains(answer.Message, "immutable") || strings.Contains(answer.Message, "Invalid state"))
}

// whenSettled calls act each time that the balancer is not pending, until it is done. The status is DELETED once the balancer is gone.
func (c call) whenSettled(ctx context.Context, id string, act func(status string) (done bool, err error)) error {
	status := ""
	err := cloudhttp.Poll(ctx, "Octavia to finish its work on it", changeLimit, func(ctx context.Context) (bool, error) {
		b, err := valueOf(loadbalancers.Get(ctx, c.Octavia, id).Extract())
		if status = b.ProvisioningStatus; keystone.IsGone(err) {
			status = deleted
		} else if err != nil || strings.HasPrefix(status, "PENDING") {
			return false, err
		}
		done, err := act(status)
		if isBusy(err) {
			return false, nil
		}
		return done, err
	})
	if err != nil && strings.HasPrefix(status, "PENDING") {
		return fmt.Errorf("%w; it is still %s, and if it stays so, only whoever runs the cloud can free %s", err, status, id)
	}
	return err
}

// whenActive makes one change, since Octavia takes no other while it is at work on a balancer or any part of it.
func (c call) whenActive(ctx context.Context, id string, write func() error) error {
	return c.whenSettled(ctx, id, func(status string) (bool, error) {
		if status != active {
			return false, fmt.Errorf("its status is %s; run apply again, which plans a new one", status)
		}
		return true, write()
	})
}

func (c call) deleteEach(ctx context.Context, all []balancer) error {
	for _, b := range all {
		asked := false
		if err := c.whenSettled(ctx, b.ID, func(status string) (bool, error) {
			if status == deleted {
				return true, nil
			} else if asked {
				return false, fmt.Errorf("deleting %s has ended in %s; run the command again, or ask whoever runs the cloud", b.ID, status)
			}
			err := keystone.UnlessGone(loadbalancers.Delete(ctx, c.Octavia, b.ID, loadbalancers.DeleteOpts{Cascade: true}).Err)
			asked = err == nil
			return false, err
		}); err != nil {
			return err
		}
	}
	return nil
}

// DeleteBalancer takes the balancer's own floating IP first, which would outlive it and is in no list.
func (p *Provider) DeleteBalancer(ctx context.Context, owner world.Owner, key string) error {
	return p.do(ctx, "delete the load balancer "+key, func(c call) error {
		all, err := c.withKey(ctx, owner, key)
		if err == nil {
			err = c.floatingIPs().deleteMarked(ctx, mark{owner, forBalancer, key})
		}
		if err == nil {
			err = c.lead(ctx, owner, nil, "", all)
		}
		if err != nil {
			return err
		}
		return c.deleteEach(ctx, all)
	})
}

func (c call) toBalancers(ctx context.Context, all contents) (listed []world.Balancer, err error) {
	if err := c.checkNotBarred(ctx, all); err != nil {
		return nil, err
	}
	seen := map[string]bool{}
	for _, b := range all.balancers {
		tags := tagsIn(b.Tags)
		owner, failure := tags.Owner()
		key := networkID(owner) + tags[keyTag]
		switch {
		case failure != nil || seen[key]:
		case !c.inFull(owner):
			listed = append(listed, world.Balancer{ID: tags[keyTag], Owner: owner})
		default:
			var one world.Balancer
			one, failure = c.toBalancer(ctx, pick.Where(all.balancers, func(other balancer) bool {
				return tagsIn(other.Tags).AtSite(owner) && tagsIn(other.Tags)[keyTag] == tags[keyTag]
			}), all)
			listed = append(listed, one)
		}
		seen[key], err = true, errors.Join(err, c.ifMine(tags, "load balancer "+b.ID, failure))
	}
	return listed, err
}

// checkNotBarred keeps a user who has lost the role for Octavia from seeing a cluster with no balancers.
func (c call) checkNotBarred(ctx context.Context, all contents) error {
	offers, err := c.readCatalog(ctx)
	if err != nil || !offers.barred {
		return err
	}
	for _, port := range all.ports {
		ours := pick.First(all.networks, func(n network) bool { return n.ID == port.NetworkID && c.inFull(markIn(n.Description).Owner) }) != nil
		if (ours || port.NetworkID == offers.lent.NetworkID) && (port.DeviceOwner == "Octavia" || strings.HasPrefix(port.Name, "ovn-lb-vip-")) {
			return errors.New("the cluster's network has a load balancer, and the cloud " + offers.NoBalancer + "; get that role")
		}
	}
	return nil
}

// toBalancer describes the oldest of a balancer and its successors.
func (c call) toBalancer(ctx context.Context, family []balancer, all contents) (listed world.Balancer, err error) {
	b, tags := family[0], tagsIn(family[0].Tags)
	if listed.Owner, err = tags.Owner(); err != nil {
		return listed, err
	}
	listed.ID, listed.Name, listed.Private = tags[keyTag], tags[provider.NameTag], tags[privateTag] == "true"
	listed.Sole, _ = netip.ParseAddr(tags[soleTag])
	listed.Address, _ = netip.ParseAddr(b.VipAddress)
	if subnet, _ := netip.ParsePrefix(tags[subnetTag]); b.Provider == ovn {
		listed.Packets, listed.Sources = ovn, world.Clients(listed.Private)
	} else {
		listed.Sources = []netip.Prefix{subnet}
	}
	for _, f := range all.floating {
		if ip, err := netip.ParseAddr(f.FloatingIP); err == nil && addressTags(f).AtSite(listed.Owner) && holderOf(f, listed.Owner, family) != nil {
			listed.Floating = append(listed.Floating, ip)
		}
	}
	parts, err := c.readParts(ctx, b)
	if err != nil {
		return listed, err
	}
	listed.Listeners = parts.toListeners()
	if write := parts.next(listed.Listeners); write != nil {
		listed.Outdated = "Octavia is to " + write.what
	} else if len(family) > 1 {
		listed.Outdated = "it has a twin, which is to go"
	}
	if !listed.Private && !listed.Sole.IsValid() {
		own := c.floatingIPs().among(all.floating, mark{listed.Owner, forBalancer, listed.ID})
		if own != nil {
			listed.Address, _ = netip.ParseAddr(own.FloatingIP)
		}
		if own == nil || holderOf(*own, listed.Owner, family) == nil {
			listed.Fault = "it lacks its floating IP"
		} else if !c.floatingIPs().tagged(*own) {
			listed.Outdated = "its floating IP lacks its tags"
		}
	}
	switch {
	case b.ProvisioningStatus == inError:
		listed.Fault, listed.Broken = "Octavia reports the status ERROR for "+b.ID, true
	case b.ProvisioningStatus != active:
		listed.Busy = true
	case !b.AdminStateUp:
		listed.Fault = "somebody has disabled it"
	}
	return listed, nil
}

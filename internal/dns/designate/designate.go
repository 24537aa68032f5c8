// Package designate keeps names in a zone of OpenStack's DNS service.
package designate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/dns/v2/recordsets"
	"github.com/gophercloud/gophercloud/v2/openstack/dns/v2/zones"

	"github.com/atoll-project/atoll/internal/cloudhttp"
	"github.com/atoll-project/atoll/internal/dns"
	"github.com/atoll-project/atoll/internal/keystone"
	"github.com/atoll-project/atoll/internal/pick"
)

// publishLimit is how long the name servers may take to get a change.
const publishLimit = 90 * time.Second

// Service is one zone. It must not be copied.
type Service struct {
	Zone    string
	Account *keystone.Account

	found atomic.Pointer[zone]
}

var _ dns.Lister = (*Service)(nil)

type zone struct {
	*keystone.Session
	zones.Zone
}

func (s *Service) open(ctx context.Context) (*zone, error) {
	if z := s.found.Load(); z != nil {
		return z, nil
	}
	session, err := s.Account.Session(ctx)
	if err != nil {
		return nil, err
	} else if session.Designate == nil {
		return nil, errors.New("the cloud has no Designate; use rfc2136, or mark the names as external")
	}
	all, err := keystone.List(ctx, zones.List(session.Designate, zones.ListOpts{Name: s.Zone + "."}), zones.ExtractZones)
	found := pick.First(all, func(z zones.Zone) bool { return strings.EqualFold(z.Name, s.Zone+".") && z.Action != "DELETE" })
	if found == nil {
		return nil, cmp.Or(err, fmt.Errorf("the project has no zone %s in Designate; create it with `openstack zone create`", s.Zone))
	}
	s.found.Store(&zone{session, *found})
	return s.found.Load(), nil
}

// list takes * in a name for any text, as Designate does.
func (z *zone) list(ctx context.Context, name string, kind dns.Type) ([]recordsets.RecordSet, error) {
	all, err := keystone.List(ctx, recordsets.ListByZone(z.Designate, z.ID, recordsets.ListOpts{Name: name, Type: string(kind)}), recordsets.ExtractRecordSets)
	return pick.Where(all, func(r recordsets.RecordSet) bool { return r.Type == string(kind) && r.Action != "DELETE" }), err
}

// find returns nil if there are no such records.
func (z *zone) find(ctx context.Context, name string, kind dns.Type) (*recordsets.RecordSet, error) {
	all, err := z.list(ctx, name+".", kind)
	return pick.First(all, func(r recordsets.RecordSet) bool { return strings.EqualFold(r.Name, name+".") }), err
}

func (z *zone) toSet(name string, kind dns.Type, r *recordsets.RecordSet) dns.Set {
	set := dns.Set{Name: name, Type: kind}
	if r != nil {
		set.TTL = time.Duration(cmp.Or(r.TTL, z.TTL)) * time.Second
		for _, value := range r.Records {
			set.Values = append(set.Values, strings.Trim(value, `"`))
		}
		slices.Sort(set.Values)
	}
	return set
}

// Get implements dns.Service.
func (s *Service) Get(ctx context.Context, name string, kind dns.Type) (dns.Set, error) {
	z, err := s.open(ctx)
	if err != nil {
		return dns.Set{}, err
	}
	// Every read of a name asks for its alias, so once is enough.
	if kind == dns.CNAME {
		cuts, err := z.list(ctx, "", "NS")
		if slices.ContainsFunc(cuts, func(r recordsets.RecordSet) bool {
			return !strings.EqualFold(r.Name, z.Name) && strings.HasSuffix("."+name+".", "."+strings.ToLower(r.Name))
		}) {
			err = fmt.Errorf("%s %w", name, dns.ErrDelegated)
		}
		if err != nil {
			return dns.Set{}, err
		}
	}
	found, err := z.find(ctx, name, kind)
	return z.toSet(name, kind, found), err
}

// List implements dns.Lister.
func (s *Service) List(ctx context.Context, prefix string, kind dns.Type) (sets []dns.Set, err error) {
	z, err := s.open(ctx)
	if err != nil {
		return nil, err
	}
	all, err := z.list(ctx, prefix+"*", kind)
	for _, r := range all {
		if strings.HasPrefix(r.Name, prefix) {
			sets = append(sets, z.toSet(strings.TrimSuffix(r.Name, "."), kind, &r))
		}
	}
	return sets, err
}

// Apply returns once the name servers have the change. Designate takes one set at a time, so
// sets are written in their order and removed in reverse: the first is there while any other is.
func (s *Service) Apply(ctx context.Context, change dns.Change) error {
	z, err := s.open(ctx)
	if err != nil {
		return err
	}
	for _, expected := range change.Expect {
		found, err := z.find(ctx, expected.Name, expected.Type)
		if err != nil || !slices.Equal(z.toSet(expected.Name, expected.Type, found).Values, expected.Values) {
			return cmp.Or(err, dns.ErrChanged)
		}
	}
	emptied := pick.Where(change.Replace, func(set dns.Set) bool { return len(set.Values) == 0 })
	slices.Reverse(emptied)
	for _, set := range append(pick.Where(change.Replace, func(set dns.Set) bool { return len(set.Values) > 0 }), emptied...) {
		if err := z.replace(ctx, set); err != nil {
			return fmt.Errorf("the %s records of %s: %w", set.Type, set.Name, err)
		}
	}
	return cloudhttp.Poll(ctx, "Designate's name servers to have the change", publishLimit, func(ctx context.Context) (bool, error) {
		now, err := zones.Get(ctx, z.Designate, z.ID).Extract()
		return now != nil && now.Status == "ACTIVE", err
	})
}

func (z *zone) replace(ctx context.Context, set dns.Set) error {
	find := func(ctx context.Context) (*recordsets.RecordSet, error) { return z.find(ctx, set.Name, set.Type) }
	found, err := find(ctx)
	have, ttl, records := z.toSet(set.Name, set.Type, found), int(set.TTL.Seconds()), slices.Sorted(slices.Values(set.Values))
	if err != nil || (slices.Equal(have.Values, records) && (found == nil || have.TTL == set.TTL)) {
		return err
	}
	for i, value := range records {
		if set.Type == dns.TXT {
			records[i] = `"` + value + `"`
		}
	}
	switch {
	case len(records) == 0:
		return keystone.UnlessGone(recordsets.Delete(ctx, z.Designate, z.ID, found.ID).Err)
	case found != nil:
		return recordsets.Update(ctx, z.Designate, z.ID, found.ID, recordsets.UpdateOpts{TTL: &ttl, Records: records}).Err
	}
	_, err = cloudhttp.Make(ctx, z.Budget, func() (recordsets.RecordSet, error) {
		return recordsets.RecordSet{}, recordsets.Create(ctx, z.Designate, z.ID, recordsets.CreateOpts{Name: set.Name + ".", Type: string(set.Type), TTL: ttl, Records: records}).Err
	}, find)
	if cloudhttp.HasStatus(err, http.StatusConflict) {
		return dns.ErrChanged
	}
	return err
}

//go:build linux

package rfc2136_test

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/atoll-project/atoll/internal/dns"
	"github.com/atoll-project/atoll/internal/dns/knot"
	"github.com/atoll-project/atoll/internal/dns/rfc2136"
	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

func zoneOn(server knot.Server, name, secret string) dns.Zone {
	return dns.Zone{Name: name, Service: rfc2136.Service{
		Zone: name, Settings: spec.RFC2136{Server: server.Address, KeyName: knot.KeyName, Algorithm: "hmac-sha256"},
		Secret: func() (string, error) { return secret, nil },
	}}
}

func ips(texts ...string) (all []netip.Addr) {
	for _, text := range texts {
		all = append(all, netip.MustParseAddr(text))
	}
	return all
}

func TestANameComesAndGoesWithoutATrace(t *testing.T) {
	server := knot.Start(t, "* A 192.0.2.99", `* TXT "anybody"`, "*.alias CNAME ns", `www TXT "v=spf1 -all"`, "www MX 10 ns", "@ MX 10 ns")
	zone, before := zoneOn(server, knot.Zone, knot.Secret), server.Dump(t)
	for _, name := range []string{"www.shop.example", "under-a-wildcard.shop.example", "x.alias.shop.example", "*.apps.shop.example", "shop.example"} {
		have := world.Name{}
		for _, want := range []world.Name{
			{Owner: "ours", Addresses: ips("192.0.2.1", "192.0.2.2", "2001:db8::1"), TTL: 30 * time.Second},
			{Owner: "ours", Addresses: ips("192.0.2.2"), TTL: time.Minute, Withdrawn: ips("192.0.2.1", "2001:db8::1"), Linger: 30 * time.Second},
			{Owner: "ours", Withdrawn: ips("192.0.2.2"), Linger: time.Minute},
			{},
		} {
			// The second write is one whose first reply was lost.
			if err := errors.Join(zone.Write(t.Context(), "ours", name, have, want), zone.Write(t.Context(), "ours", name, have, want)); err != nil {
				t.Fatalf("%s to %+v: %v", name, want, err)
			}
			// An own name is found even if nobody asks for it.
			read, err := zone.Read(t.Context(), "ours", nil)
			if have = read[name]; err != nil || fmt.Sprint(have) != fmt.Sprint(want) {
				t.Fatalf("%s is %+v, %v; want %+v", name, have, err, want)
			}
			if got, _ := server.Lookup(t.Context(), name); len(want.Addresses) > 0 && len(got) != len(want.Addresses) {
				t.Errorf("%s resolves to %v, want %v", name, got, want.Addresses)
			}
		}
	}
	if after := server.Dump(t); after != before {
		t.Errorf("the zone was\n%s\nand is\n%s", before, after)
	}
}

func TestOthersRecordsAreSeenAndNeverOverwritten(t *testing.T) {
	server := knot.Start(t, "* A 192.0.2.99", "api A 192.0.2.7", "twin A 192.0.2.99", "v6 AAAA 2001:db8::7", "alias CNAME api", "sub NS ns.elsewhere.example.")
	zone, ours := zoneOn(server, knot.Zone, knot.Secret), world.Name{Owner: "ours", Addresses: ips("192.0.2.1"), TTL: time.Minute}
	if err := zone.Write(t.Context(), "theirs", "taken.shop.example", world.Name{}, world.Name{Owner: "theirs", Addresses: ips("192.0.2.8"), TTL: time.Minute}); err != nil {
		t.Fatal(err)
	}
	before := server.Dump(t)
	for label, sign := range map[string]string{"api": "192.0.2.7", "twin": "192.0.2.99", "v6": "2001:db8::7", "alias": "CNAME", "x.sub": "delegated", "taken": "theirs"} {
		name := label + ".shop.example"
		read, err := zone.Read(t.Context(), "ours", []string{name})
		if err != nil || len(read) != 1 || !strings.Contains(fmt.Sprint(read[name]), sign) {
			t.Errorf("%s is read as %+v, %v", name, read, err)
		}
		for _, from := range []world.Name{{}, read[name]} {
			if err := zone.Write(t.Context(), "ours", name, from, ours); err == nil {
				t.Errorf("%s was overwritten", name)
			}
		}
	}
	// The server itself refuses if a record appears between the read and the write.
	free := dns.Set{Name: "api.shop.example", Type: dns.A}
	if err := zone.Service.Apply(t.Context(), dns.Change{Expect: []dns.Set{free}, Replace: []dns.Set{free}}); !errors.Is(err, dns.ErrChanged) {
		t.Errorf("a change that expects no record: %v", err)
	}
	if after := server.Dump(t); after != before {
		t.Errorf("the zone was\n%s\nand is\n%s", before, after)
	}
}

func TestAWrongKeyOrZoneIsAnErrorAndNoEmptyZone(t *testing.T) {
	server := knot.Start(t)
	for want, zone := range map[string]dns.Zone{
		"BADSIG":             zoneOn(server, knot.Zone, "d3Jvbmc="),
		"not base64":         zoneOn(server, knot.Zone, "hunter 2"),
		"zone other.example": zoneOn(server, "other.example", knot.Secret),
	} {
		if read, err := zone.Read(t.Context(), "ours", nil); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter") {
			t.Errorf("got %v, %v; want an error with %q", read, err, want)
		}
	}
}

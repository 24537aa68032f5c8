// Package rfc2136 is the DNS service of any server that takes dynamic updates signed with TSIG.
package rfc2136

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	wire "github.com/miekg/dns"

	"github.com/atoll-project/atoll/internal/dns"
	"github.com/atoll-project/atoll/internal/spec"
)

const (
	exchangeLimit = 10 * time.Second
	// fudge is how many seconds the two clocks may be apart.
	fudge = 300
)

// Service is one zone on one server.
type Service struct {
	Zone     string
	Settings spec.RFC2136
	// Secret is asked for at each request, so that a command which needs no DNS needs no secret.
	Secret func() (string, error)
}

// exchange signs queries too, since a server may choose its view by the key.
func (s Service) exchange(ctx context.Context, request *wire.Msg) (*wire.Msg, error) {
	secret, err := s.Secret()
	if err != nil {
		return nil, err
	}
	if _, err := base64.StdEncoding.DecodeString(secret); err != nil {
		return nil, errors.New("the TSIG secret is not base64; give it as it stands in the server's configuration")
	}
	key, server := wire.CanonicalName(s.Settings.KeyName), s.Settings.HostPort()
	request.SetTsig(key, s.Settings.Algorithm+".", fudge, time.Now().Unix())
	client := wire.Client{Net: "tcp", Timeout: exchangeLimit, TsigSecret: map[string]string{key: secret}}
	reply, _, err := client.ExchangeContext(ctx, request, server)
	switch {
	case reply != nil && (reply.Rcode == wire.RcodeNotAuth || reply.Rcode == wire.RcodeRefused || err != nil):
		cause := wire.RcodeToString[reply.Rcode]
		if signature := reply.IsTsig(); signature != nil && signature.Error != 0 {
			cause = wire.RcodeToString[int(signature.Error)]
		}
		return nil, fmt.Errorf("%s answers %s; check that it serves the zone %s, that the key %s with this secret and algorithm may update it, and both clocks",
			server, cause, s.Zone, s.Settings.KeyName)
	case err != nil:
		return nil, fmt.Errorf("%w; check that %s takes TCP connections from this host", err, server)
	case reply.IsTsig() == nil:
		return nil, fmt.Errorf("%s answers %s with no signature; check that it knows the key %s", server, wire.RcodeToString[reply.Rcode], s.Settings.KeyName)
	}
	return reply, nil
}

// Get implements dns.Service.
func (s Service) Get(ctx context.Context, name string, kind dns.Type) (dns.Set, error) {
	set, err := s.query(ctx, name, kind)
	if err != nil || len(set.Values) == 0 || name == s.Zone {
		return set, err
	}
	// An answer does not say that a wildcard made it. If a name that cannot exist
	// gets the same one, it takes a prerequisite, which wildcards never meet, to tell.
	_, parent, _ := strings.Cut(name, ".")
	if sibling, err := s.query(ctx, "_atoll-nobody."+parent, kind); err != nil || !slices.Equal(sibling.Values, set.Values) {
		return set, err
	}
	absent := dns.Set{Name: name, Type: kind}
	if err := s.Apply(ctx, dns.Change{Expect: []dns.Set{absent}}); !errors.Is(err, dns.ErrChanged) {
		return absent, err
	}
	return set, nil
}

func (s Service) query(ctx context.Context, name string, kind dns.Type) (dns.Set, error) {
	set, request := dns.Set{Name: name, Type: kind}, new(wire.Msg).SetQuestion(name+".", wire.StringToType[string(kind)])
	request.RecursionDesired = false
	reply, err := s.exchange(ctx, request)
	if err != nil {
		return set, err
	}
	referral := slices.ContainsFunc(reply.Ns, func(rr wire.RR) bool {
		return rr.Header().Rrtype == wire.TypeNS && strings.HasSuffix(wire.CanonicalName(rr.Header().Name), "."+s.Zone+".")
	})
	switch {
	case reply.Rcode != wire.RcodeSuccess && reply.Rcode != wire.RcodeNameError:
		return set, fmt.Errorf("%s answers %s; see its log", s.Settings.HostPort(), wire.RcodeToString[reply.Rcode])
	case !reply.Authoritative && referral:
		return set, dns.ErrDelegated
	case !reply.Authoritative:
		return set, fmt.Errorf("%s is no authority for the zone %s; name its primary server", s.Settings.HostPort(), s.Zone)
	}
	for _, rr := range reply.Answer {
		if head := rr.Header(); wire.CanonicalName(head.Name) == name+"." && head.Rrtype == request.Question[0].Qtype {
			set.TTL, set.Values = time.Duration(head.Ttl)*time.Second, append(set.Values, valueOf(rr))
		}
	}
	slices.Sort(set.Values)
	return set, nil
}

func valueOf(rr wire.RR) string {
	if text, ok := rr.(*wire.TXT); ok {
		return strings.Join(text.Txt, "")
	}
	return wire.Field(rr, 1)
}

func header(set dns.Set) wire.RR_Header {
	return wire.RR_Header{Name: set.Name + ".", Rrtype: wire.StringToType[string(set.Type)], Class: wire.ClassINET, Ttl: uint32(set.TTL.Seconds())}
}

func records(set dns.Set) (all []wire.RR) {
	for _, value := range set.Values {
		switch set.Type {
		case dns.A:
			all = append(all, &wire.A{Hdr: header(set), A: net.ParseIP(value)})
		case dns.AAAA:
			all = append(all, &wire.AAAA{Hdr: header(set), AAAA: net.ParseIP(value)})
		case dns.CNAME:
			all = append(all, &wire.CNAME{Hdr: header(set), Target: value})
		case dns.TXT:
			all = append(all, &wire.TXT{Hdr: header(set), Txt: []string{value}})
		}
	}
	return all
}

// Apply implements dns.Service.
func (s Service) Apply(ctx context.Context, change dns.Change) error {
	request := new(wire.Msg).SetUpdate(s.Zone + ".")
	whole := func(set dns.Set) []wire.RR { return []wire.RR{&wire.ANY{Hdr: header(set)}} }
	for _, set := range change.Expect {
		if len(set.Values) == 0 {
			request.RRsetNotUsed(whole(set))
		} else {
			request.Used(records(set))
		}
	}
	for _, set := range change.Replace {
		request.RemoveRRset(whole(set))
	}
	for _, set := range change.Remove {
		request.Remove(records(set))
	}
	for _, set := range slices.Concat(change.Replace, change.Add) {
		request.Insert(records(set))
	}
	reply, err := s.exchange(ctx, request)
	switch {
	case err != nil || reply.Rcode == wire.RcodeSuccess:
		return err
	case reply.Rcode == wire.RcodeYXRrset || reply.Rcode == wire.RcodeNXRrset:
		return dns.ErrChanged
	}
	return fmt.Errorf("%s answers the update with %s; see its log", s.Settings.HostPort(), wire.RcodeToString[reply.Rcode])
}

package kube

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"time"

	"github.com/atoll-project/atoll/internal/nodedoc"
	"github.com/atoll-project/atoll/internal/world"
)

const verifyLimit = 5 * time.Second

// Verify calls the API at an address, as a client that has looked host up would.
func (a *API) Verify(ctx context.Context, at netip.AddrPort, host string) error {
	return a.ask(ctx, host, func(ctx context.Context) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", at.String())
	})
}

// Certifies fails if an API server that answers has no certificate for host, or if none answers.
func (a *API) Certifies(ctx context.Context, via []world.Server, host string) error {
	failures := []error{errors.New("no API server answers")}
	for _, server := range via {
		err := a.ask(ctx, host, func(ctx context.Context) (net.Conn, error) { return a.tunnel(ctx, server, nodedoc.APIPort) })
		if _, wrong := errors.AsType[*tls.CertificateVerificationError](err); wrong {
			return fmt.Errorf("%s: %w", server.Tags.Machine, err)
		} else if err != nil {
			failures = append(failures, err)
		}
	}
	if len(failures) > len(via) {
		return errors.Join(failures...)
	}
	return nil
}

func (a *API) ask(ctx context.Context, host string, dial func(context.Context) (net.Conn, error)) error {
	ctx, cancel := context.WithTimeout(ctx, verifyLimit)
	defer cancel()
	credentials, err := a.credentials()
	if err != nil {
		return err
	}
	credentials.ServerName = host
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://api/readyz", nil)
	if err != nil {
		return err
	}
	transport := http.Transport{
		TLSClientConfig: credentials, DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) },
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("it answers %s", response.Status)
	}
	return nil
}

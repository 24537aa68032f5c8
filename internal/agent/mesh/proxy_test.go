//go:build linux

package mesh

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"sync/atomic"
	"testing"
)

type fakeAPI struct {
	*httptest.Server
	address netip.AddrPort
	unready atomic.Bool
}

func startAPI(t *testing.T, name string) *fakeAPI {
	api := &fakeAPI{}
	api.Server = httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/readyz" && api.unready.Load() {
			w.WriteHeader(http.StatusInternalServerError)
		}
		fmt.Fprint(w, name)
	}))
	t.Cleanup(api.Close)
	api.address = netip.MustParseAddrPort(api.Listener.Addr().String())
	return api
}

func TestTheProxyPrefersItsOwnReadyServerAndFailsOver(t *testing.T) {
	own, other := startAPI(t, "own"), startAPI(t, "other")
	p := newProxy(own.Client(), log.New(io.Discard, "", 0))
	p.route(own.address, []netip.AddrPort{own.address, other.address})
	listener, err := listen(t.Context(), own.address.Addr(), 0)
	if err != nil {
		t.Fatal(err)
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go p.forward(t.Context(), client)
		}
	}()
	want := func(why, name string) {
		t.Helper()
		for range 8 {
			request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "https://"+listener.Addr().String(), nil)
			request.Close = true
			response, err := other.Client().Do(request)
			if err != nil {
				t.Fatalf("%s: %v", why, err)
			}
			got, _ := io.ReadAll(response.Body)
			if response.Body.Close(); string(got) != name {
				t.Fatalf("%s: %s answered, want %s", why, got, name)
			}
		}
	}
	p.probeAll(t.Context())
	want("both are ready", "own")
	own.unready.Store(true)
	p.probeAll(t.Context())
	want("its own is not ready", "other")
	other.Close()
	want("the ready one has died since the last probe", "own")
}

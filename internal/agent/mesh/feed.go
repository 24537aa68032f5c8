//go:build linux

package mesh

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"sync"
	"time"

	"github.com/atoll-project/atoll/internal/nodedoc"
	"github.com/atoll-project/atoll/internal/wait"
)

const (
	// pollLength is how long a source holds a request open for a newer roster.
	pollLength  = 25 * time.Second
	rosterLimit = 16 << 20
)

// feed spreads the roster. It needs no TLS: WireGuard lets only a control-plane
// machine send from that machine's mesh address.
type feed struct {
	store Store

	mu     sync.Mutex
	roster nodedoc.Roster
	// changed is closed when the roster is replaced.
	changed chan struct{}
}

func newFeed(store Store) *feed {
	return &feed{store: store, roster: store.Roster(), changed: make(chan struct{})}
}

func (f *feed) current() (nodedoc.Roster, <-chan struct{}) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.roster, f.changed
}

// reload takes up a newer roster from the store.
func (f *feed) reload() {
	stored := f.store.Roster()
	f.mu.Lock()
	defer f.mu.Unlock()
	if stored.Revision > f.roster.Revision {
		f.roster = stored
		close(f.changed)
		f.changed = make(chan struct{})
	}
}

func (f *feed) serve(ctx context.Context, listener net.Listener) error {
	routes := http.NewServeMux()
	routes.HandleFunc("GET /roster", f.answer)
	server := &http.Server{Handler: routes, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * pollLength}
	defer server.Close()
	if err := server.Serve(listener); ctx.Err() == nil {
		return fmt.Errorf("serve the roster: %w", err)
	}
	return nil
}

func (f *feed) answer(w http.ResponseWriter, r *http.Request) {
	after, _ := strconv.ParseInt(r.URL.Query().Get("after"), 10, 64)
	for deadline := time.After(pollLength); ; {
		roster, changed := f.current()
		if roster.Revision > after {
			// A client that has gone asks again.
			_ = json.NewEncoder(w).Encode(roster)
			return
		}
		select {
		case <-changed:
		case <-r.Context().Done():
			return
		case <-deadline:
			w.WriteHeader(http.StatusNoContent)
			return
		}
	}
}

// pull asks the control-plane machines in turn, so that one with an old roster delays nobody for long.
func (f *feed) pull(ctx context.Context, self string, port uint16) error {
	client := &http.Client{
		Timeout:   pollLength + 5*time.Second,
		Transport: &http.Transport{DialContext: (&net.Dialer{Timeout: 3 * time.Second}).DialContext},
	}
	lastAnswer := time.Now()
	for turn := rand.IntN(1 << 16); ctx.Err() == nil; turn++ {
		roster, changed := f.current()
		var sources []netip.Addr
		for _, peer := range roster.Peers {
			if peer.ControlPlane && peer.Name != self {
				sources = append(sources, peer.MeshAddress)
			}
		}
		var retry <-chan time.Time
		if len(sources) > 0 {
			if f.pullFrom(ctx, client, netip.AddrPortFrom(sources[turn%len(sources)], port), roster.Revision) == nil {
				lastAnswer = time.Now()
				continue
			}
			retry = time.After(wait.Pause(time.Since(lastAnswer)))
		}
		select {
		case <-retry:
		case <-changed:
		case <-ctx.Done():
		}
	}
	return nil
}

func (f *feed) pullFrom(ctx context.Context, client *http.Client, source netip.AddrPort, after int64) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprintf("http://%s/roster?after=%d", source, after), nil)
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusNoContent {
		return nil
	}
	var roster nodedoc.Roster
	if err := json.NewDecoder(io.LimitReader(response.Body, rosterLimit)).Decode(&roster); err != nil {
		return err
	}
	if roster.Revision <= after {
		return errors.New("the source sent an old roster")
	}
	defer f.reload()
	return f.store.Offer(roster)
}

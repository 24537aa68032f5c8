package sim

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"time"
)

// The paths of a simulator's own, which need no token.
const (
	// FaultsPath takes Faults by PUT.
	FaultsPath = "/sim/faults"
	// RequestsPath gives Requests by GET, and starts them afresh by DELETE.
	RequestsPath = "/sim/requests"
)

// Faults says how a simulator is to misbehave. The zero value is a cloud that is quick and sound.
type Faults struct {
	// LoseEvery drops the answer of every Nth POST, after it has had its effect.
	LoseEvery int `json:"loseEvery,omitempty"`
	// MaintenanceEvery answers every Nth request with 503 and a page of HTML, and ThrottleEvery with 429 and Retry-After.
	MaintenanceEvery int `json:"maintenanceEvery,omitempty"`
	ThrottleEvery    int `json:"throttleEvery,omitempty"`
	// Outage answers every request with this status: a 404 as a gateway's page of HTML, and a negative one never.
	Outage int `json:"outage,omitempty"`
	// LatencyMS delays every request.
	LatencyMS int `json:"latencyMS,omitempty"`
	// ChangingMS is how long a server or balancer is busy after each change, and HostKeysMS how much later host keys show.
	ChangingMS int `json:"changingMS,omitempty"`
	HostKeysMS int `json:"hostKeysMS,omitempty"`
	// UnhealthyMembers fails every check of every balancer.
	UnhealthyMembers bool `json:"unhealthyMembers,omitempty"`

	// The rest are OpenStack's. PageSize cuts every list into pages, and a token expires after TokenUses requests.
	PageSize  int `json:"pageSize,omitempty"`
	TokenUses int `json:"tokenUses,omitempty"`
	// FailingServers ends every new server in ERROR, and FailingBalancers every change of a balancer.
	FailingServers   bool `json:"failingServers,omitempty"`
	FailingBalancers bool `json:"failingBalancers,omitempty"`
	// StuckBalancers keeps a change of a balancer pending, and ContestEvery has another writer get in before every Nth.
	StuckBalancers bool `json:"stuckBalancers,omitempty"`
	ContestEvery   int  `json:"contestEvery,omitempty"`
}

// Requests counts what a simulator has been asked.
type Requests struct {
	Total int `json:"total"`
	// Writes counts all but GET, and Faults those that got one.
	Writes int `json:"writes"`
	Faults int `json:"faults"`
	// ByRoute is by method and path, with {id} for an ID.
	ByRoute map[string]int `json:"byRoute"`
}

// Gate counts the requests to an API, and gives them the faults that any HTTP API has.
type Gate struct {
	API http.Handler

	mu       sync.Mutex
	faults   Faults
	requests Requests
	posts    int
}

// Faults returns those in force.
func (g *Gate) Faults() Faults {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.faults
}

// SetFaults replaces those in force.
func (g *Gate) SetFaults(f Faults) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.faults = f
}

// Requests returns the counts, and with reset starts them afresh.
func (g *Gate) Requests(reset bool) Requests {
	g.mu.Lock()
	defer g.mu.Unlock()
	counts := g.requests
	if counts.ByRoute = maps.Clone(counts.ByRoute); reset {
		g.requests = Requests{}
	}
	return counts
}

type fate int

const (
	served fate = iota
	inMaintenance
	throttled
	lost
	down
)

func (g *Gate) admit(r *http.Request) (f fate) {
	g.mu.Lock()
	defer g.mu.Unlock()
	route := strings.Split(r.URL.Path, "/")
	for i, part := range route {
		if i > 1 && strings.ContainsAny(part, "0123456789") {
			route[i] = "{id}"
		}
	}
	if g.requests.ByRoute == nil {
		g.requests.ByRoute = map[string]int{}
	}
	g.requests.ByRoute[r.Method+" "+strings.Join(route, "/")]++
	if g.requests.Total++; r.Method != http.MethodGet {
		g.requests.Writes++
	}
	due := func(count, every int) bool { return every > 0 && count%every == 0 }
	switch {
	case g.faults.Outage != 0:
		f = down
	case due(g.requests.Total, g.faults.MaintenanceEvery):
		f = inMaintenance
	case due(g.requests.Total, g.faults.ThrottleEvery):
		f = throttled
	case r.Method == http.MethodPost:
		if g.posts++; due(g.posts, g.faults.LoseEvery) {
			f = lost
		}
	}
	if f != served {
		g.requests.Faults++
	}
	return f
}

func (g *Gate) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if strings.HasPrefix(r.URL.Path, "/sim/") {
		g.control(w, r)
		return
	}
	select {
	case <-time.After(time.Duration(g.Faults().LatencyMS) * time.Millisecond):
	case <-r.Context().Done():
		return
	}
	switch g.admit(r) {
	case down:
		g.fail(w, r)
	case inMaintenance:
		w.Header().Set("Content-Type", "text/html")
		w.WriteHeader(http.StatusServiceUnavailable)
		fmt.Fprint(w, "<html><body><h1>Down for maintenance</h1></body></html>")
	case throttled:
		w.Header().Set("Retry-After", "1")
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusTooManyRequests)
		fmt.Fprint(w, `{"detail": "Request was throttled."}`)
	case lost:
		g.API.ServeHTTP(httptest.NewRecorder(), r)
		// This is how a handler has the server close the connection with no answer.
		panic(http.ErrAbortHandler)
	case served:
		g.API.ServeHTTP(w, r)
	}
}

func (g *Gate) fail(w http.ResponseWriter, r *http.Request) {
	status, body := g.Faults().Outage, `{"detail": "The request cannot be served."}`
	if status <= 0 {
		<-r.Context().Done()
		return
	} else if status == http.StatusNotFound {
		body = "<html><body><h1>404 Not Found</h1></body></html>"
	}
	w.WriteHeader(status)
	fmt.Fprint(w, body)
}

func (g *Gate) control(w http.ResponseWriter, r *http.Request) {
	switch r.Method + " " + r.URL.Path {
	case "PUT " + FaultsPath:
		var faults Faults
		decoder := json.NewDecoder(http.MaxBytesReader(w, r.Body, 1<<16))
		if decoder.DisallowUnknownFields(); decoder.Decode(&faults) != nil {
			http.Error(w, "the body is not a JSON object of known faults", http.StatusBadRequest)
			return
		}
		g.SetFaults(faults)
	case "GET " + RequestsPath, "DELETE " + RequestsPath:
		_ = json.NewEncoder(w).Encode(g.Requests(r.Method == http.MethodDelete)) // It fails only if the client has gone.
	default:
		http.Error(w, "use PUT "+FaultsPath+", or GET or DELETE "+RequestsPath, http.StatusNotFound)
	}
}

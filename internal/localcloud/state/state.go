package state

import (
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"regexp"
	"slices"

	"github.com/atoll-project/atoll/internal/localcloud/api"
	"github.com/atoll-project/atoll/internal/localcloud/process"
)

// Endpoint tells clients about the running server.
type Endpoint struct {
	Token   string     `json:"token"`
	Process process.ID `json:"process"`
}

// Operation is work that the cloud accepted and has not finished. It is stored
// before the work begins, so that the next server can take it up.
type Operation string

// The operations. The empty one means none.
const (
	Start  Operation = "start"
	Delete Operation = "delete"
)

// State is what the cloud holds.
type State struct {
	Networks  []Network      `json:"networks"`
	Servers   []Server       `json:"servers"`
	Addresses []api.Address  `json:"addresses,omitempty"`
	Balancers []api.Balancer `json:"balancers,omitempty"`
	// InsideToken lets machines call the API.
	InsideToken string `json:"insideToken,omitempty"`
}

// Network is the record of a network.
type Network struct {
	ID       string              `json:"id"`
	Key      string              `json:"key"`
	Tags     api.Tags            `json:"tags"`
	Subnet   netip.Prefix        `json:"subnet"`
	Settings api.NetworkSettings `json:"settings"`
	// LastAddress was given out last. The next server gets a later one.
	LastAddress netip.Addr `json:"lastAddress,omitzero"`
	Pending     Operation  `json:"pending,omitempty"`
	Fault       string     `json:"fault,omitempty"`
}

// Server is the record of a server.
type Server struct {
	ID string `json:"id"`
	// Request loses its user data once that is on the machine's disk.
	Request api.ServerRequest `json:"request"`
	Address netip.Addr        `json:"address"`
	// Root is the name in Images of the server's root file system.
	Root    string    `json:"root"`
	HasDisk bool      `json:"hasDisk,omitempty"`
	Pending Operation `json:"pending,omitempty"`
	Fault   string    `json:"fault,omitempty"`
}

// Empty reports whether the cloud holds nothing.
func (s State) Empty() bool { return len(s.Networks) == 0 && len(s.Servers) == 0 }

// Clone returns a copy whose records can be changed.
func (s State) Clone() State {
	return State{Networks: slices.Clone(s.Networks), Servers: slices.Clone(s.Servers), Addresses: slices.Clone(s.Addresses), Balancers: slices.Clone(s.Balancers), InsideToken: s.InsideToken}
}

// UsedAddresses lists those of all servers and balancers, and the floating ones.
func (s State) UsedAddresses() (used []netip.Addr) {
	for _, server := range s.Servers {
		used = append(used, server.Address)
	}
	for _, a := range s.Addresses {
		used = append(used, a.IP)
	}
	for _, b := range s.Balancers {
		used = append(used, b.Address)
	}
	return used
}

// Network returns the record with the ID, or nil.
func (s State) Network(id string) *Network {
	if i := slices.IndexFunc(s.Networks, func(n Network) bool { return n.ID == id }); i >= 0 {
		return &s.Networks[i]
	}
	return nil
}

// Server returns the record with the ID, or nil.
func (s State) Server(id string) *Server {
	if i := slices.IndexFunc(s.Servers, func(s Server) bool { return s.ID == id }); i >= 0 {
		return &s.Servers[i]
	}
	return nil
}

// ServersIn returns the servers of a network.
func (s State) ServersIn(networkID string) []Server {
	return slices.DeleteFunc(slices.Clone(s.Servers), func(s Server) bool { return s.Request.NetworkID != networkID })
}

// Load reads the state and changes nothing. A cloud that holds nothing has no file.
func (d Dir) Load() (State, error) {
	s, err := Read[State](d.File())
	if errors.Is(err, fs.ErrNotExist) {
		if machines, _ := os.ReadDir(d.Machines()); len(machines) == 0 {
			return State{}, nil
		}
		// The file is written before any machine, so it may have appeared just now.
		if s, err = Read[State](d.File()); errors.Is(err, fs.ErrNotExist) {
			return State{}, damaged(d.File(), fmt.Errorf("it is missing, though %s holds machines", d.Machines()))
		}
	}
	if err != nil {
		return State{}, err
	}
	if err := s.check(); err != nil {
		return State{}, damaged(d.File(), err)
	}
	return s, nil
}

// Save replaces the state.
func (d Dir) Save(s State) error {
	if !s.Empty() {
		return Write(d.File(), s)
	}
	if err := os.Remove(d.File()); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

var fileName = regexp.MustCompile(`^[a-z0-9][a-z0-9-]*$`)

// check guards the values that become paths to remove and addresses to set.
func (s State) check() error {
	if s.Empty() {
		return errors.New("it lists nothing")
	}
	for _, n := range s.Networks {
		if !fileName.MatchString(n.ID) || !n.Subnet.Addr().Is4() || n.Subnet.Bits() != 24 {
			return fmt.Errorf("network %q has a bad ID or subnet", n.ID)
		}
	}
	for _, server := range s.Servers {
		n := s.Network(server.Request.NetworkID)
		if !fileName.MatchString(server.ID) || !fileName.MatchString(server.Root) || n == nil || !n.Subnet.Contains(server.Address) {
			return fmt.Errorf("server %q has a bad ID, image, network or address", server.ID)
		}
	}
	for _, a := range s.Addresses {
		if s.Network(a.NetworkID) == nil || !a.IP.IsValid() {
			return fmt.Errorf("address %q has a bad network or IP", a.ID)
		}
	}
	for _, b := range s.Balancers {
		if !fileName.MatchString(b.ID) || s.Network(b.NetworkID) == nil || !b.Address.IsValid() {
			return fmt.Errorf("balancer %q has a bad ID, network or address", b.ID)
		}
	}
	return nil
}

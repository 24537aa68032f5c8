// Package api holds the local cloud's resources, requests and errors as they
// travel over HTTP. It knows tags only as strings.
package api

import (
	"errors"
	"fmt"
	"net/netip"

	"github.com/atoll-project/atoll/internal/provider"
	"github.com/atoll-project/atoll/internal/world"
)

// The API's paths. A single resource is at its collection's path, a slash and its ID.
const (
	InventoryPath = "/v1/inventory"
	NetworksPath  = "/v1/networks"
	ServersPath   = "/v1/servers"
	AddressesPath = "/v1/addresses"
	BalancersPath = "/v1/balancers"
	GatewaysPath  = "/v1/gateways"
	AccessPath    = "/v1/access"
	// These follow the path of a server.
	StartSuffix    = "/start"
	StopSuffix     = "/stop"
	HostKeysSuffix = "/host-keys"
)

// InsidePort is where machines find the API, at their gateway.
const InsidePort = 6490

// Access is what a machine needs to call the API.
type Access struct {
	Gateway netip.Addr `json:"gateway"`
	Token   string     `json:"token"`
}

// GatewayOf returns that of the network which has an IPv4 address.
func GatewayOf(address netip.Addr) netip.Addr {
	return netip.PrefixFrom(address, 24).Masked().Addr().Next()
}

// Tags are a client's own notes on a resource.
type Tags = provider.Tags

// Inventory is all that the cloud held at one moment.
type Inventory struct {
	Networks  []Network  `json:"networks"`
	Servers   []Server   `json:"servers"`
	Addresses []Address  `json:"addresses"`
	Balancers []Balancer `json:"balancers"`
}

// NetworkSettings is the part of a network that can change.
type NetworkSettings struct {
	MTU           int    `json:"mtu"`
	Internet      bool   `json:"internet,omitempty"`
	PackageMirror string `json:"packageMirror,omitempty"`
}

// NetworkRequest creates a network, or brings the one with the same Key in line.
type NetworkRequest struct {
	Key      string          `json:"key"`
	Tags     Tags            `json:"tags"`
	Settings NetworkSettings `json:"settings"`
	Avoid    []netip.Prefix  `json:"avoid,omitempty"`
}

// Network is a /24 on a bridge of its own.
type Network struct {
	ID       string          `json:"id"`
	Tags     Tags            `json:"tags"`
	Subnet   netip.Prefix    `json:"subnet"`
	Settings NetworkSettings `json:"settings"`
	// Fault says why the host does not match Settings. Repeating the request repairs it.
	Fault string `json:"fault,omitempty"`
}

// Link is a place on a segment: a private network that has only those who name it, and
// any range that they choose. The simulators of other clouds build theirs from it.
type Link struct {
	Segment string       `json:"segment"`
	Address netip.Prefix `json:"address"`
	MTU     int          `json:"mtu"`
	// Via is the default route of a server that has no other.
	Via netip.Addr `json:"via,omitzero"`
}

// Gateway gives a segment a way out through NAT, or takes it away. It lasts until the host restarts.
type Gateway struct {
	Link
	Open bool `json:"open"`
}

// ServerRequest creates a server, unless one with the same Key exists.
type ServerRequest struct {
	Key       string `json:"key"`
	Tags      Tags   `json:"tags"`
	Name      string `json:"name"`
	NetworkID string `json:"networkID"`
	Size      string `json:"size"`
	// DiskGiB is 0 for a machine that shares the host's disk.
	DiskGiB int    `json:"diskGiB,omitempty"`
	Zone    string `json:"zone,omitempty"`
	Image   string `json:"image"`
	// Private puts the machine behind NAT.
	Private bool `json:"private,omitempty"`
	// Links are further interfaces, and with LinksOnly the only ones.
	Links     []Link `json:"links,omitempty"`
	LinksOnly bool   `json:"linksOnly,omitempty"`
	// Cache is where on the host to find the image if no server uses it yet.
	Cache    string `json:"cache"`
	UserData []byte `json:"userData,omitempty"`
}

// State is a server's power state.
type State string

// The states of a server.
const (
	Starting State = "starting"
	Running  State = "running"
	Stopped  State = "stopped"
	Deleting State = "deleting"
	Failed   State = "failed"
)

// Server is a machine.
type Server struct {
	ID        string     `json:"id"`
	Tags      Tags       `json:"tags"`
	Name      string     `json:"name"`
	NetworkID string     `json:"networkID"`
	Size      string     `json:"size"`
	Zone      string     `json:"zone,omitempty"`
	Image     string     `json:"image"`
	Address   netip.Addr `json:"address"`
	Address6  netip.Addr `json:"address6"`
	Private   bool       `json:"private,omitempty"`
	State     State      `json:"state"`
	Fault     string     `json:"fault,omitempty"`
}

// Address is a floating address, which leads to whoever answers for it in its network.
// As a request it means the one with its ID or Key, or else a new one: IP, if that is set.
type Address struct {
	ID        string     `json:"id"`
	Key       string     `json:"key"`
	Tags      Tags       `json:"tags"`
	NetworkID string     `json:"networkID"`
	IP        netip.Addr `json:"ip"`
	IPv6      bool       `json:"ipv6,omitempty"`
	// Routed sends its packets to the server whose address is Via, or with none to a balancer that has it, whoever else answers for it.
	Routed bool       `json:"routed,omitempty"`
	Via    netip.Addr `json:"via,omitzero"`
	// Inside is an address behind a gateway that a routed address is turned into, for the packets that Admit lists.
	Inside netip.Addr      `json:"inside,omitzero"`
	Admit  []world.Opening `json:"admit,omitempty"`
}

// Balancer is a load balancer. As a request it means the one with its ID or Key, or else a new one.
type Balancer struct {
	ID        string `json:"id"`
	Key       string `json:"key"`
	Tags      Tags   `json:"tags"`
	NetworkID string `json:"networkID"`
	// Private lets in only clients of its own network.
	Private   bool             `json:"private,omitempty"`
	Floating  []netip.Addr     `json:"floating,omitempty"`
	Listeners []world.Listener `json:"listeners"`
	// Link is where it reaches its backends from and, if it is private, where it listens.
	Link Link `json:"link,omitzero"`
	// The rest is the cloud's to set. Up lists, by listener, the backends that pass their check.
	Up      map[string][]string `json:"up,omitempty"`
	Address netip.Addr          `json:"address"`
	Fault   string              `json:"fault,omitempty"`
}

// Code is the kind of an Error.
type Code string

// The kinds of error.
const (
	Invalid      Code = "invalid"
	Unauthorized Code = "unauthorized"
	NotFound     Code = "not-found"
	Conflict     Code = "conflict"
	// ImageMissing asks the client to fetch the image and try again.
	ImageMissing Code = "image-missing"
	// Closing says that the server is exiting and did nothing; another can be started.
	Closing  Code = "closing"
	Internal Code = "internal"
)

// Error is the body of every answer that is not a success.
type Error struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
}

func (e *Error) Error() string { return e.Message }

// Errorf returns an *Error.
func Errorf(code Code, format string, args ...any) error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// Is reports whether err is or wraps an *Error with the code.
func Is(err error, code Code) bool {
	known, ok := errors.AsType[*Error](err)
	return ok && known.Code == code
}

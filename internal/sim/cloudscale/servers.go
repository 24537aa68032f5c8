package cloudscale

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/atoll-project/atoll/internal/localcloud/api"
	"github.com/atoll-project/atoll/internal/sim"
)

const (
	changing  = "changing"
	groupSize = 4
)

var hostName = regexp.MustCompile(`^[a-zA-Z0-9]([a-zA-Z0-9.-]{0,61}[a-zA-Z0-9])?$`)

type server struct {
	meta
	Status       string   `json:"status"`
	Zone         slugRef  `json:"zone"`
	Flavor       flavor   `json:"flavor"`
	Image        image    `json:"image"`
	Volumes      []volume `json:"volumes"`
	Interfaces   []nic    `json:"interfaces"`
	Fingerprints []string `json:"ssh_fingerprints"`
	HostKeys     []string `json:"ssh_host_keys"`
	Groups       []ref    `json:"server_groups"`
	AntiAffinity []ref    `json:"anti_affinity_with"`

	machine           api.Server
	busyUntil, keysAt time.Time
}

type volume struct {
	UUID   string `json:"uuid,omitempty"`
	Type   string `json:"type"`
	SizeGB int    `json:"size_gb"`
}

type group struct {
	meta
	Zone    slugRef `json:"zone"`
	Type    string  `json:"type"`
	Servers []ref   `json:"servers"`
}

type groupRequest struct {
	labels
	Zone string `json:"zone"`
	Type string `json:"type"`
}

type serverRequest struct {
	labels
	Flavor     string       `json:"flavor"`
	Image      string       `json:"image"`
	Zone       string       `json:"zone"`
	SSHKeys    []string     `json:"ssh_keys"`
	Password   string       `json:"password"`
	UserData   string       `json:"user_data"`
	VolumeGB   int          `json:"volume_size_gb"`
	Volumes    []volume     `json:"volumes"`
	UsePublic  *bool        `json:"use_public_network"`
	UsePrivate bool         `json:"use_private_network"`
	UseIPv6    *bool        `json:"use_ipv6"`
	Interfaces []nicRequest `json:"interfaces"`
	Groups     []string     `json:"server_groups"`
}

type serverChange struct {
	labels
	Flavor string `json:"flavor"`
}

func (c *cloud) serverRoutes() {
	servers := collection[*server, serverRequest, serverChange]{
		path: "/v1/servers", all: func(p *project) *[]*server { return &p.servers },
		refresh: refreshServers, create: createServer, change: changeServer, remove: removeServer,
	}
	servers.serve(c)
	for action, from := range map[string]string{"start": "stopped", "stop": "running", "reboot": "running"} {
		servers.onOne(c, "POST", "/"+action, func(c *call, s *server) (err error) {
			if s.Status != from {
				return bad("The server is %s.", s.Status)
			}
			if s.busyUntil = c.busyUntil(); action != "start" {
				err = c.ground.StopServer(c.ctx, s.machine.ID)
			}
			if err == nil && action != "stop" {
				_, err = c.ground.StartServer(c.ctx, s.machine.ID)
			}
			return err
		})
	}
	collection[*group, groupRequest, labels]{
		path: "/v1/server-groups", all: func(p *project) *[]*group { return &p.groups },
		create: func(_ *call, m meta, req groupRequest) (*group, error) {
			zone, err := zoneOf(req.Zone)
			return &group{m, zone, req.Type, []ref{}}, cmp.Or(required("name", req.Name != ""), oneOf("type", req.Type, "anti-affinity"), err)
		},
		remove: func(_ *call, g *group) error {
			if len(g.Servers) > 0 {
				return bad("The server group still has servers.")
			}
			return nil
		},
	}.serve(c)
}

func refreshServers(c *call) error {
	all, err := c.ground.Inventory(c.ctx)
	if err != nil {
		return err
	}
	states := map[string]api.State{}
	for _, machine := range all.Servers {
		states[machine.ID] = machine.State
	}
	statuses := map[api.State]string{api.Starting: changing, api.Deleting: changing, api.Running: "running", api.Stopped: "stopped"}
	for _, s := range c.servers {
		if s.Status = cmp.Or(statuses[states[s.machine.ID]], "error"); time.Now().Before(s.busyUntil) {
			s.Status = changing
		}
		// The keys are collected once, and do not follow what the guest does later.
		if s.HostKeys != nil || s.Status != "running" || time.Now().Before(s.keysAt) {
			continue
		}
		if s.HostKeys, err = c.ground.HostKeys(c.ctx, s.machine.ID); err != nil {
			return err
		}
		for _, line := range s.HostKeys {
			if key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(line)); err == nil {
				s.Fingerprints = append(s.Fingerprints, key.Type()+" "+ssh.FingerprintSHA256(key))
			}
		}
	}
	return nil
}

func flavorOf(slug string) (flavor, error) {
	if found := where(flavors(), func(f flavor) bool { return f.Slug == slug }); len(found) > 0 {
		return found[0], nil
	}
	return flavor{}, oneOf("flavor", slug)
}

func (req serverRequest) check(c *call) error {
	switch {
	case string(c.fields()["ssh_keys"]) == "null":
		return badField("ssh_keys", "This field may not be null.")
	case req.Name != "" && !hostName.MatchString(req.Name):
		return badField("name", "Enter a valid host name.")
	case req.VolumeGB != 0 && req.VolumeGB < 10:
		return badField("volume_size_gb", "Ensure this value is greater than or equal to 10.")
	case req.Image != "" && req.Image != images()[0].Slug:
		return refusal{http.StatusNotFound, "", "The image " + req.Image + " was not found."}
	}
	return cmp.Or(required("name", req.Name != ""), required("image", req.Image != ""), required("ssh_keys", req.SSHKeys != nil || req.Password != ""))
}

// nics returns the interfaces that the request has, by whichever of its two forms.
func (req serverRequest) nics(c *call, zone slugRef) (public bool, private []nic, err error) {
	if req.Interfaces == nil {
		public = req.UsePublic == nil || *req.UsePublic
		if inZone := where(c.networks, func(n *network) bool { return n.Zone == zone }); req.UsePrivate && len(inZone) == 0 {
			return false, nil, bad("The zone has no private network.")
		} else if req.UsePrivate {
			req.Interfaces = []nicRequest{{Network: inZone[0].UUID}}
		}
	}
	for _, wanted := range req.Interfaces {
		if wanted.Network == "public" {
			public = true
			continue
		}
		n, err := c.privateNIC(wanted, zone)
		if err != nil {
			return false, nil, err
		}
		private = append(private, n)
	}
	return public, private, required("interfaces", public || len(private) > 0)
}

// userData gives a server that has none the usual login.
func (req serverRequest) userData() ([]byte, error) {
	if req.UserData != "" {
		return []byte(req.UserData), nil
	}
	keys, err := json.Marshal(req.SSHKeys)
	return fmt.Appendf(nil, "#cloud-config\nusers: [{name: debian, shell: /bin/bash, sudo: 'ALL=(ALL) NOPASSWD:ALL', ssh_authorized_keys: %s}]\n", keys), err
}

func createServer(c *call, m meta, req serverRequest) (*server, error) {
	size, flavorErr := flavorOf(req.Flavor)
	zone, zoneErr := zoneOf(req.Zone)
	public, private, nicErr := req.nics(c, zone)
	userData, dataErr := req.userData()
	if err := cmp.Or(req.check(c), flavorErr, zoneErr, nicErr, dataErr); err != nil {
		return nil, err
	}
	s := &server{meta: m, Status: changing, Zone: zone, Flavor: size, Image: images()[0], Groups: []ref{}, AntiAffinity: []ref{}, busyUntil: c.busyUntil()}
	s.Volumes = append([]volume{{sim.NewUUID(), "ssd", cmp.Or(req.VolumeGB, 10)}}, req.Volumes...)
	s.keysAt = s.busyUntil.Add(time.Duration(c.gate.Faults().HostKeysMS) * time.Millisecond)
	for _, id := range req.Groups {
		switch g, err := referred(c.groups, "server_groups", id); {
		case err != nil:
			return nil, err
		case len(g.Servers) >= groupSize || g.Zone != zone:
			return nil, bad("A server group holds at most %d servers, all of its own zone.", groupSize)
		default:
			s.Groups = append(s.Groups, ref{&g.meta})
		}
	}
	machine := api.ServerRequest{Key: s.UUID, Name: strings.ToLower(req.Name), Size: size.size, Image: req.Image, UserData: userData, LinksOnly: !public}
	for _, n := range private {
		for _, a := range n.Addresses {
			machine.Links = append(machine.Links, a.subnet.link(a.Address))
		}
	}
	var err error
	if s.machine, err = c.ground.CreateServer(c.ctx, machine); err != nil {
		return nil, err
	}
	if public {
		network := &meta{UUID: "00000000-0000-4000-8000-000000000001", Name: "public"}
		s.Interfaces = []nic{{Type: "public", Network: ref{network}, Addresses: []address{publicAddress(s.machine.Address)}}}
		if req.UseIPv6 == nil || *req.UseIPv6 {
			s.Interfaces[0].Addresses = append(s.Interfaces[0].Addresses, publicAddress(s.machine.Address6))
		}
	}
	s.Interfaces = append(s.Interfaces, private...)
	occupy(true, private...)
	for _, g := range where(c.groups, func(g *group) bool { return slices.Contains(s.Groups, ref{&g.meta}) }) {
		g.Servers = append(g.Servers, ref{&s.meta})
	}
	return s, nil
}

// public returns the server's public address of one family, if it has one.
func (s *server) public(version int) (ip netip.Addr) {
	for _, a := range s.Interfaces[0].Addresses {
		if a.subnet == nil && a.Version == version {
			ip = a.Address
		}
	}
	return ip
}

func changeServer(c *call, s *server, req serverChange) error {
	if len(c.fields()) > 1 {
		return bad("Only one attribute can be changed per request.")
	}
	if req.Flavor == "" {
		return nil
	}
	size, err := flavorOf(req.Flavor)
	if err == nil && s.Status != "stopped" {
		err = bad("The flavor can be changed only while the server is stopped.")
	}
	if err == nil {
		s.Flavor = size
	}
	return err
}

func removeServer(c *call, s *server) error {
	if s.Status == changing {
		return bad("The server is being changed. Try again later.")
	}
	if err := cmp.Or(c.unassign(&s.meta), c.ground.DeleteServer(c.ctx, s.machine.ID)); err != nil {
		return err
	}
	occupy(false, s.Interfaces...)
	for _, g := range c.groups {
		g.Servers = where(g.Servers, func(r ref) bool { return r.to != &s.meta })
	}
	return nil
}

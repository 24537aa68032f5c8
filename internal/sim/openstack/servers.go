package openstack

import (
	"cmp"
	"encoding/json"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/atoll-project/atoll/internal/localcloud/api"
	"github.com/atoll-project/atoll/internal/pick"
)

// largestUserData is what 65,535 characters of base64 hold.
const largestUserData = 49149

type server struct {
	meta
	Status   string            `json:"status"`
	Metadata map[string]string `json:"metadata"`
	Zone     string            `json:"OS-EXT-AZ:availability_zone"`
	Fault    *refusal          `json:"fault,omitempty"`
	Flavor   struct {
		Name string `json:"original_name"`
	} `json:"flavor"`

	// machine is the ground's ID, and empty for a server that has failed.
	machine string
	builtAt time.Time
}

type serverGroup struct {
	meta
	Policies []string `json:"policies"`
	Members  []string `json:"members"`
}

type serverRequest struct {
	Server struct {
		Name, FlavorRef, ImageRef string
		Zone                      string `json:"availability_zone"`
		UserData                  []byte `json:"user_data"`
		Metadata                  map[string]string
		Tags                      []string
		Networks                  []struct{ Port string }
	}
	Hints struct{ Group string } `json:"os:scheduler_hints"`
}

func (c *cloud) serverRoutes() {
	servers := collection[server, *server]{path: nova + "/servers", one: "server", all: &c.servers, refresh: refreshServers}
	c.handle("POST "+servers.path, createServer)
	c.handle("GET "+servers.path+"/detail", func(c *call) error {
		name, err := regexp.Compile(c.request.URL.Query().Get("name"))
		if err != nil {
			return refuse(http.StatusBadRequest, "Invalid input for query parameters name.")
		}
		return cmp.Or(refreshServers(c), page(c, "servers", pick.Where(c.servers, func(s *server) bool { return name.MatchString(s.Name) })))
	})
	servers.onOne(c, "GET", "", func(c *call, s *server) error { return reply(c, http.StatusOK, "server", s) })
	servers.onOne(c, "DELETE", "", removeServer)
	servers.onOne(c, "POST", "/action", switchPower)

	groups := collection[serverGroup, *serverGroup]{path: nova + "/os-server-groups", one: "server_group", all: &c.serverGroups}
	c.handle("GET "+groups.path, func(c *call) error {
		return reply(c, http.StatusOK, "server_groups", append([]*serverGroup{}, c.serverGroups...))
	})
	c.handle("POST "+groups.path, func(c *call) error {
		defer func() { c.status = http.StatusOK }()
		return groups.post(c)
	})
	groups.onOne(c, "DELETE", "", func(c *call, g *serverGroup) error {
		drop(&c.serverGroups, func(other *serverGroup) bool { return other == g })
		return nil
	})
}

func refreshServers(c *call) error {
	all, err := c.Ground.Inventory(c.ctx)
	states, statuses := map[string]api.State{}, map[api.State]string{api.Starting: "BUILD", api.Running: active, api.Stopped: "SHUTOFF"}
	for _, machine := range all.Servers {
		states[machine.ID] = machine.State
	}
	for _, s := range c.servers {
		if s.Status = cmp.Or(statuses[states[s.machine]], failed); time.Now().Before(s.builtAt) {
			s.Status = "BUILD"
		}
	}
	return err
}

func (c *call) busyUntil() time.Time {
	return time.Now().Add(time.Duration(c.gate.Faults().ChangingMS) * time.Millisecond)
}

func createServer(c *call) error {
	var req serverRequest
	if err := decode(c.body, &req); err != nil || len(req.Server.Networks) != 1 {
		return cmp.Or(err, refuse(http.StatusBadRequest, "This simulator's servers have one port each, which is made beforehand."))
	}
	given := req.Server
	size, disk, nic, group := byID(flavors(), given.FlavorRef), byID(images(), given.ImageRef), byID(c.ports, given.Networks[0].Port), byID(c.serverGroups, req.Hints.Group)
	if err := cmp.Or(
		refuseIf(size == nil || disk == nil || nic == nil || (group == nil && req.Hints.Group != ""), http.StatusBadRequest, "The flavor, image, port or server group could not be found."),
		refuseIf(given.Zone != "" && !slices.Contains(zones(), zone{given.Zone}), http.StatusBadRequest, "The requested availability zone is not available"),
		refuseIf(len(given.UserData) > largestUserData, http.StatusBadRequest, "Invalid input for field/attribute user_data."),
		refuseIf(len(given.Tags) > 0 && c.request.Header.Get("X-OpenStack-Nova-API-Version") < "2.52", http.StatusBadRequest, "Additional properties are not allowed ('tags' was unexpected)"),
		refuseIf(nic != nil && nic.DeviceID != "", http.StatusConflict, "The port is still in use."),
	); err != nil {
		return err
	}
	s := &server{meta: newMeta(given.Name), Metadata: given.Metadata, Zone: cmp.Or(given.Zone, zones()[0].Name), builtAt: c.busyUntil()}
	if s.Flavor.Name, s.Tags = size.Name, given.Tags; c.gate.Faults().FailingServers {
		s.Fault = &refusal{http.StatusInternalServerError, "No valid host was found. There are not enough hosts available."}
	} else {
		cable := nic.link(c)
		cable.Via = byID(c.subnets, nic.FixedIPs[0].SubnetID).Gateway
		machine, err := c.Ground.CreateServer(c.ctx, api.ServerRequest{
			Key: s.ID, Name: strings.ToLower(s.Name), Size: size.size, Image: disk.Name, UserData: given.UserData, LinksOnly: true, Links: []api.Link{cable},
		})
		if err != nil {
			return err
		}
		s.machine, nic.DeviceID, nic.DeviceOwner = machine.ID, s.ID, "compute:"+s.Zone
	}
	if c.servers = append(c.servers, s); group != nil {
		group.Members = append(group.Members, s.ID)
	}
	return reply(c, http.StatusAccepted, "server", reference{s.ID})
}

func switchPower(c *call, s *server) (err error) {
	var action map[string]json.RawMessage
	switch err = decode(c.body, &action); {
	case err != nil:
	case action["os-start"] != nil && s.Status == "SHUTOFF":
		_, err = c.Ground.StartServer(c.ctx, s.machine)
	case action["reboot"] != nil && s.Status == active:
		if err = c.Ground.StopServer(c.ctx, s.machine); err == nil {
			_, err = c.Ground.StartServer(c.ctx, s.machine)
		}
	case action["os-stop"] != nil && s.Status == active:
		err = c.Ground.StopServer(c.ctx, s.machine)
	default:
		err = refuse(http.StatusConflict, "Cannot do that to instance %s while it is %s", s.ID, s.Status)
	}
	c.status = http.StatusAccepted
	return err
}

// removeServer leaves the port, which was made beforehand.
func removeServer(c *call, s *server) error {
	if s.machine != "" {
		if err := c.Ground.DeleteServer(c.ctx, s.machine); err != nil {
			return err
		}
	}
	for _, p := range pick.Where(c.ports, func(p *port) bool { return p.DeviceID == s.ID }) {
		p.DeviceID, p.DeviceOwner = "", ""
	}
	for _, g := range c.serverGroups {
		drop(&g.Members, func(id string) bool { return id == s.ID })
	}
	drop(&c.servers, func(other *server) bool { return other == s })
	return nil
}

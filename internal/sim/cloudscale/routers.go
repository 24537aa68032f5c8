package cloudscale

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/atoll-project/atoll/internal/localcloud/api"
	"github.com/atoll-project/atoll/internal/sim"
)

type router struct {
	meta
	Zone            slugRef `json:"zone"`
	Status          string  `json:"status"`
	InternetGateway bool    `json:"internet_gateway"`
	Interfaces      []nic   `json:"interfaces"`
}

type routerRequest struct {
	labels
	Zone            string `json:"zone"`
	InternetGateway bool   `json:"internet_gateway"`
}

func (c *cloud) routerRoutes() {
	routers := collection[*router, routerRequest, labels]{
		path: "/v1/routers", all: func(p *project) *[]*router { return &p.routers },
		create: func(_ *call, m meta, req routerRequest) (*router, error) {
			zone, err := zoneOf(req.Zone)
			return &router{m, zone, "active", req.InternetGateway, []nic{}}, cmp.Or(required("name", req.Name != ""), err)
		},
		remove: func(_ *call, r *router) error {
			if len(r.Interfaces) > 0 {
				return bad("The router still has interfaces.")
			}
			return nil
		},
	}
	routers.serve(c)
	routers.onOne(c, "POST", "/interfaces", attachRouter)
	routers.onOne(c, "DELETE", "/interfaces/{interface}", detachRouter)
}

func attachRouter(c *call, r *router) error {
	req, err := read[nicRequest](c)
	if err := cmp.Or(err, required("addresses", len(req.Addresses) == 1)); err != nil {
		return err
	}
	n, err := c.privateNIC(req, r.Zone)
	if err == nil {
		err = r.connect(c, n, true)
	}
	if err != nil {
		return err
	}
	n.UUID = sim.NewUUID()
	r.Interfaces = append(r.Interfaces, n)
	return reply(c, http.StatusCreated, n)
}

func detachRouter(c *call, r *router) error {
	i := slices.IndexFunc(r.Interfaces, func(n nic) bool { return n.UUID == c.request.PathValue("interface") })
	if i < 0 {
		return errNotFound()
	}
	if err := r.connect(c, r.Interfaces[i], false); err != nil {
		return err
	}
	r.Interfaces = slices.Delete(r.Interfaces, i, i+1)
	return nil
}

func (r *router) connect(c *call, n nic, connected bool) error {
	if a := n.Addresses[0]; r.InternetGateway {
		if err := c.ground.PutGateway(c.ctx, api.Gateway{Link: a.subnet.link(a.Address), Open: connected}); err != nil {
			return err
		}
	}
	occupy(connected, n)
	return nil
}

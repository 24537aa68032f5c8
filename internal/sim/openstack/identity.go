package openstack

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"net/http"
	"time"
)

const (
	loginPath = "/v3/auth/tokens"
	projectID = "0123456789abcdef0123456789abcdef"
	demo      = "demo"
)

type login struct {
	Auth struct {
		Identity struct {
			Password struct {
				User struct{ Name, Password string }
			}
		}
		Scope struct{ Project struct{ ID, Name string } }
	}
}

type token struct {
	ExpiresAt time.Time `json:"expires_at"`
	Project   meta      `json:"project"`
	Catalog   []service `json:"catalog"`
}

type service struct {
	Type      string     `json:"type"`
	Endpoints []endpoint `json:"endpoints"`
}

type endpoint struct {
	Interface string `json:"interface"`
	Region    string `json:"region_id"`
	URL       string `json:"url"`
}

func unauthorized(is bool) error {
	return refuseIf(is, http.StatusUnauthorized, "The request you have made requires authentication.")
}

func (c *cloud) identityRoutes() {
	c.handle("POST "+loginPath, func(c *call) error {
		var req login
		unreadable := json.Unmarshal(c.body, &req) != nil
		user, project := req.Auth.Identity.Password.User, req.Auth.Scope.Project
		if err := cmp.Or(unauthorized(unreadable || user.Name != demo || user.Password != c.Password), unauthorized(project.Name != demo && project.ID != projectID)); err != nil {
			return err
		}
		issued := token{ExpiresAt: time.Now().Add(time.Hour), Project: meta{ID: projectID, Name: demo}}
		for kind, path := range map[string]string{"compute": nova, "network": "/network", "image": "/image", "load-balancer": "/load-balancer"} {
			if kind != "load-balancer" || len(c.Drivers) > 0 {
				issued.Catalog = append(issued.Catalog, service{kind, []endpoint{{"public", "RegionOne", "http://" + c.request.Host + path}}})
			}
		}
		id := rand.Text()
		c.tokens[id] = 0
		c.header.Set("X-Subject-Token", id)
		return reply(c, http.StatusCreated, "token", issued)
	})
}

func (c *call) checkToken() error {
	id, most := c.request.Header.Get("X-Auth-Token"), c.gate.Faults().TokenUses
	uses, known := c.tokens[id]
	if known {
		c.tokens[id]++
	}
	return unauthorized(c.request.URL.Path != loginPath && (!known || (most > 0 && uses >= most)))
}

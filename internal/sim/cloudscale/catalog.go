package cloudscale

import (
	"cmp"
	"net/http"
	"strings"
)

type flavor struct {
	Slug     string    `json:"slug"`
	Name     string    `json:"name"`
	VCPUs    int       `json:"vcpu_count"`
	MemoryGB int       `json:"memory_gb"`
	GPU      *slugRef  `json:"gpu"`
	Zones    []slugRef `json:"zones"`
	// size is that of a local machine.
	size string
}

type image struct {
	Slug     string    `json:"slug"`
	Name     string    `json:"name"`
	System   string    `json:"operating_system"`
	Username string    `json:"default_username"`
	Zones    []slugRef `json:"zones"`
}

type region struct {
	Slug  string    `json:"slug"`
	Zones []slugRef `json:"zones"`
}

func zones() []slugRef { return []slugRef{{"rma1"}, {"lpg1"}} }

func flavors() []flavor {
	return []flavor{{"flex-4-2", "Flex-4-2", 2, 4, nil, zones(), "medium"}, {"flex-8-4", "Flex-8-4", 4, 8, nil, zones(), "large"}}
}

func images() []image { return []image{{"debian-12", "Debian 12", "Debian", "debian", zones()}} }

func (z slugRef) region() string { return strings.TrimRight(z.Slug, "0123456789") }

// zoneOf fills in the project's default zone.
func zoneOf(given string) (slugRef, error) {
	zone := slugRef{cmp.Or(given, "rma1")}
	return zone, oneOf("zone", zone.Slug, "rma1", "lpg1")
}

func (c *cloud) catalogRoutes() {
	c.handle("GET /v1/flavors", func(c *call) error { return reply(c, http.StatusOK, flavors()) })
	c.handle("GET /v1/images", func(c *call) error { return reply(c, http.StatusOK, images()) })
	c.handle("GET /v1/custom-images", func(c *call) error { return reply(c, http.StatusOK, []image{}) })
	c.handle("GET /v1/regions", func(c *call) error {
		var all []region
		for _, zone := range zones() {
			all = append(all, region{zone.region(), []slugRef{zone}})
		}
		return reply(c, http.StatusOK, all)
	})
}

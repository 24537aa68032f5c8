package openstack

import (
	"net/http"
	"time"
)

type flavor struct {
	meta
	Cores     int `json:"vcpus"`
	MemoryMiB int `json:"ram"`
	DiskGiB   int `json:"disk"`
	// size is the ground's.
	size string
}

func flavors() []*flavor {
	return []*flavor{
		{meta{ID: "2", Name: "m1.small"}, 1, 2048, 20, "small"},
		{meta{ID: "3", Name: "m1.medium"}, 2, 4096, 40, "medium"},
		{meta{ID: "4", Name: "m1.large"}, 4, 8192, 80, "large"},
	}
}

// image has the name of one of the ground's.
type image struct {
	meta
	Status    string    `json:"status"`
	CreatedAt time.Time `json:"created_at"`
}

func images() []*image {
	return []*image{{meta{ID: "00000000-0000-4000-8000-000000000012", Name: "debian-12"}, "active", time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)}}
}

type zone struct {
	Name string `json:"zoneName"`
}

func zones() []zone { return []zone{{"az1"}, {"az2"}, {"az3"}} }

func (c *cloud) catalogRoutes() {
	c.handle("GET "+nova+"/flavors/detail", func(c *call) error { return page(c, "flavors", flavors()) })
	c.handle("GET "+nova+"/os-availability-zone", func(c *call) error { return reply(c, http.StatusOK, "availabilityZoneInfo", zones()) })
	c.handle("GET "+glance+"/images", func(c *call) error { return reply(c, http.StatusOK, "images", images()) })
	c.handle("GET "+octavia+"/providers", func(c *call) error {
		var drivers []meta
		for _, name := range c.Drivers {
			drivers = append(drivers, meta{Name: name})
		}
		return reply(c, http.StatusOK, "providers", drivers)
	})
}

package openstack

import (
	"cmp"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/atoll-project/atoll/internal/pick"
	"github.com/atoll-project/atoll/internal/sim"
)

// meta is what every object has.
type meta struct {
	ID          string   `json:"id"`
	Name        string   `json:"name"`
	Description string   `json:"description"`
	ProjectID   string   `json:"project_id"`
	Tags        []string `json:"tags"`
}

func (m *meta) base() *meta { return m }

func newMeta(name string) meta {
	return meta{ID: sim.NewUUID(), Name: name, ProjectID: projectID, Tags: []string{}}
}

type object[T any] interface {
	*T
	base() *meta
}

// byID returns nil if there is none.
func byID[T any, P object[T]](all []P, id string) P {
	if i := slices.IndexFunc(all, func(o P) bool { return o.base().ID == id }); i >= 0 {
		return all[i]
	}
	return nil
}

// find refuses if there is none.
func find[T any, P object[T]](all []P, noun, id string) (P, error) {
	found := byID(all, id)
	return found, refuseIf(found == nil, http.StatusNotFound, noun+" "+id+" could not be found.")
}

func drop[T any](all *[]T, match func(T) bool) { *all = slices.DeleteFunc(*all, match) }

// collection is the routes that all kinds have. A request has the form of the object itself.
type collection[T any, P object[T]] struct {
	path, one, many string
	all             *[]P
	// fresh returns the defaults. It may be nil, as may all below. They change nothing if they fail.
	fresh func() T
	// refresh fills in what follows from other objects, the ground and the clock.
	refresh func(*call) error
	create  func(c *call, o P) error
	change  func(c *call, o, next P) error
	remove  func(c *call, o P) error
}

func (k collection[T, P]) serve(c *cloud) {
	c.handle("GET "+k.path, k.list)
	c.handle("POST "+k.path, k.post)
	k.onOne(c, "GET", "", func(c *call, o P) error { return k.show(c, http.StatusOK, o) })
	k.onOne(c, "PUT", "", k.put)
	k.onOne(c, "DELETE", "", func(c *call, o P) error {
		if k.remove != nil {
			if err := k.remove(c, o); err != nil {
				return err
			}
		}
		drop(k.all, func(other P) bool { return other == o })
		return nil
	})
	if strings.HasPrefix(k.path, neutron) {
		k.onOne(c, "PUT", "/tags", func(c *call, o P) error {
			return cmp.Or(read(c, "tags", &o.base().Tags), reply(c, http.StatusOK, "tags", o.base().Tags))
		})
		k.onOne(c, "DELETE", "/tags", func(_ *call, o P) error { o.base().Tags = []string{}; return nil })
	}
}

func (k collection[T, P]) update(c *call) error {
	if k.refresh == nil {
		return nil
	}
	return k.refresh(c)
}

func (k collection[T, P]) show(c *call, status int, o P) error {
	return cmp.Or(k.update(c), reply(c, status, k.one, o))
}

func (k collection[T, P]) list(c *call) error {
	return cmp.Or(k.update(c), page(c, k.many, pick.Where(*k.all, func(o P) bool { return matches(o, c.request.URL.Query()) })))
}

func (k collection[T, P]) onOne(c *cloud, method, suffix string, do func(*call, P) error) {
	c.handle(method+" "+k.path+"/{id}"+suffix, func(c *call) error {
		if err := k.update(c); err != nil {
			return err
		}
		o, err := find(*k.all, k.one, c.request.PathValue("id"))
		if err != nil {
			return err
		}
		return do(c, o)
	})
}

func (k collection[T, P]) post(c *call) error {
	o := P(new(T))
	if k.fresh != nil {
		*o = k.fresh()
	}
	*o.base() = newMeta("")
	if err := read(c, k.one, (*T)(o)); err != nil {
		return err
	}
	if c.isFor(neutron) && len(o.base().Tags) > 0 {
		return refuse(http.StatusBadRequest, "Attribute 'tags' not allowed in POST")
	}
	if k.create != nil {
		if err := k.create(c, o); err != nil {
			return err
		}
	}
	*k.all = append(*k.all, o)
	return k.show(c, http.StatusCreated, o)
}

// put tries the request on a copy first.
func (k collection[T, P]) put(c *call, o P) error {
	next := new(T)
	text, _ := json.Marshal(o) // Plain data always marshals.
	err := cmp.Or(decode(text, next), read(c, k.one, next))
	if err == nil && k.change != nil {
		err = k.change(c, o, next)
	}
	if err != nil {
		return err
	}
	return cmp.Or(read(c, k.one, (*T)(o)), k.show(c, http.StatusOK, o))
}

// matches ignores a filter for anything but a field of text.
func matches[T any](o T, filters url.Values) bool {
	var fields map[string]json.RawMessage
	text, _ := json.Marshal(o) // Plain data always marshals.
	_ = json.Unmarshal(text, &fields)
	for key := range filters {
		var value string
		if json.Unmarshal(fields[key], &value) == nil && value != filters.Get(key) {
			return false
		}
	}
	return true
}

type link struct {
	Rel  string `json:"rel"`
	Href string `json:"href"`
}

// page answers with those after the marker. A full page links to the next, even if that is empty.
func page[T any, P object[T]](c *call, key string, all []P) error {
	query := c.request.URL.Query()
	if marker := query.Get("marker"); marker != "" {
		i := slices.IndexFunc(all, func(o P) bool { return o.base().ID == marker })
		if i < 0 {
			return refuse(http.StatusBadRequest, "marker [%s] not found", marker)
		}
		all = all[i+1:]
	}
	links := []link{}
	if size := c.gate.Faults().PageSize; size > 0 && len(all) >= size {
		if all = all[:size]; c.isFor(octavia) {
			query = url.Values{}
		}
		query.Set("marker", all[size-1].base().ID)
		links = append(links, link{"next", "http://" + c.request.Host + c.request.URL.Path + "?" + query.Encode()})
	}
	items, err := json.Marshal(append([]P{}, all...))
	next, _ := json.Marshal(links) // Plain data always marshals.
	c.status, c.answer = http.StatusOK, slices.Concat([]byte(`{"`+key+`":`), items, []byte(`,"`+key+`_links":`), next, []byte("}"))
	return err
}

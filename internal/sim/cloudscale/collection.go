package cloudscale

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/atoll-project/atoll/internal/sim"
)

// meta is what every object has.
type meta struct {
	Href      string            `json:"href"`
	UUID      string            `json:"uuid,omitempty"`
	Name      string            `json:"name,omitempty"`
	Tags      map[string]string `json:"tags"`
	CreatedAt string            `json:"created_at"`
	// id is the last part of Href.
	id string
}

func (m *meta) base() *meta { return m }

type object interface {
	comparable
	base() *meta
}

// labels is the part of a request that every object takes.
type labels struct {
	Name string            `json:"name"`
	Tags map[string]string `json:"tags"`
}

func (l labels) given() labels { return l }

type labelled interface{ given() labels }

// ref is an object as another embeds it. Its zero value is null.
type ref struct{ to *meta }

func (r ref) MarshalJSON() ([]byte, error) {
	if r.to == nil {
		return []byte("null"), nil
	}
	return json.Marshal(struct {
		Href string `json:"href"`
		UUID string `json:"uuid"`
		Name string `json:"name,omitempty"`
	}{r.to.Href, r.to.UUID, r.to.Name})
}

type slugRef struct {
	Slug string `json:"slug"`
}

// newMeta is for an object in the collection at path.
func (c *call) newMeta(path string, l labels) meta {
	m := meta{UUID: sim.NewUUID(), Name: l.Name, Tags: l.Tags, CreatedAt: time.Now().UTC().Format("2006-01-02T15:04:05.000000Z")}
	if m.id, m.Href = m.UUID, "http://"+c.request.Host+path+"/"+m.UUID; m.Tags == nil {
		m.Tags = map[string]string{}
	}
	return m
}

func lookUp[T object](all []T, id string) (found T, exists bool) {
	if i := slices.IndexFunc(all, func(o T) bool { return o.base().id == id }); i >= 0 {
		return all[i], true
	}
	return found, false
}

// referred finds the object that a field of a request names.
func referred[T object](all []T, field, id string) (T, error) {
	found, exists := lookUp(all, id)
	if !exists {
		return found, cmp.Or(required(field, id != ""), badField(field, fmt.Sprintf("Object with uuid=%s does not exist.", id)))
	}
	return found, nil
}

func where[T any](all []T, match func(T) bool) []T {
	return slices.DeleteFunc(append([]T{}, all...), func(o T) bool { return !match(o) })
}

// collection is the five routes that all kinds have. Its functions change nothing if they fail.
type collection[T object, Create, Change labelled] struct {
	path string
	all  func(*project) *[]T
	// within is set if the path names a parent. It returns which objects are that parent's.
	within func(*call) (func(T) bool, error)
	// refresh brings the objects up to date with the ground and the clock.
	refresh func(*call) error
	create  func(*call, meta, Create) (T, error)
	change  func(*call, T, Change) error
	remove  func(*call, T) error
	// after follows each write.
	after func(*call, T) error
}

func (k collection[T, Create, Change]) serve(c *cloud) {
	c.handle("GET "+k.path, func(c *call) error {
		all, err := k.list(c)
		for key, values := range c.request.URL.Query() {
			if tag, isTag := strings.CutPrefix(key, "tag:"); isTag {
				// An empty value matches whatever has the key.
				all = where(all, func(o T) bool {
					value, has := o.base().Tags[tag]
					return has && (values[0] == "" || values[0] == value)
				})
			}
		}
		return cmp.Or(err, reply(c, http.StatusOK, all))
	})
	c.handle("POST "+k.path, k.post)
	k.onOne(c, "GET", "", func(c *call, o T) error { return reply(c, http.StatusOK, o) })
	k.onOne(c, "PATCH", "", k.patch)
	k.onOne(c, "DELETE", "", func(c *call, o T) error {
		if k.remove != nil {
			if err := k.remove(c, o); err != nil {
				return err
			}
		}
		*k.all(c.project) = where(*k.all(c.project), func(other T) bool { return other != o })
		return k.written(c, o)
	})
}

func (k collection[T, Create, Change]) list(c *call) ([]T, error) {
	match := func(T) bool { return true }
	var err error
	if k.within != nil {
		match, err = k.within(c)
	}
	if err == nil && k.refresh != nil {
		err = k.refresh(c)
	}
	if err != nil {
		return nil, err
	}
	return where(*k.all(c.project), match), nil
}

func (k collection[T, Create, Change]) onOne(c *cloud, method, suffix string, do func(*call, T) error) {
	c.handle(method+" "+k.path+"/{id}"+suffix, func(c *call) error {
		all, err := k.list(c)
		o, exists := lookUp(all, c.request.PathValue("id"))
		if !exists {
			return cmp.Or(err, errNotFound())
		}
		return do(c, o)
	})
}

func (k collection[T, Create, Change]) post(c *call) error {
	if k.within != nil {
		if _, err := k.within(c); err != nil {
			return err
		}
	}
	request, err := read[Create](c)
	if err != nil {
		return err
	}
	o, err := k.create(c, c.newMeta(c.request.URL.Path, request.given()), request)
	if err != nil {
		return err
	}
	*k.all(c.project) = append(*k.all(c.project), o)
	return cmp.Or(k.written(c, o), reply(c, http.StatusCreated, o))
}

func (k collection[T, Create, Change]) patch(c *call, o T) error {
	request, err := read[Change](c)
	if err == nil && len(c.fields()) == 0 {
		err = bad("The request has no attribute to change.")
	}
	if err == nil && k.change != nil {
		err = k.change(c, o, request)
	}
	if err != nil {
		return err
	}
	m, l := o.base(), request.given()
	if m.Name = cmp.Or(l.Name, m.Name); l.Tags != nil {
		m.Tags = l.Tags
	}
	return k.written(c, o)
}

func (k collection[T, Create, Change]) written(c *call, o T) error {
	if k.after == nil {
		return nil
	}
	return k.after(c, o)
}

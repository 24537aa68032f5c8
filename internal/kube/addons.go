package kube

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"

	"github.com/atoll-project/atoll/internal/render"
	"github.com/atoll-project/atoll/internal/world"
)

func objectsOf(addon render.Addon) ([]*unstructured.Unstructured, error) {
	var objects []*unstructured.Unstructured
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(addon.Manifest)); ; {
		object := &unstructured.Unstructured{}
		if err := decoder.Decode(object); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, fmt.Errorf("read the manifest of add-on %s: %w", addon.Name, err)
		}
		objects = append(objects, object)
	}
}

// resource needs no discovery, because the built-in add-ons use only kinds with regular plurals.
func (c *client) resource(object *unstructured.Unstructured) dynamic.ResourceInterface {
	plural, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
	return c.dynamic.Resource(plural).Namespace(object.GetNamespace())
}

// addonState is absent if none of the objects exists, and true if each has all that the manifest says.
func (c *client) addonState(ctx context.Context, addon render.Addon) (world.Seen[bool], error) {
	objects, err := objectsOf(addon)
	if err != nil {
		return world.Seen[bool]{}, err
	}
	found, current := 0, 0
	for _, want := range objects {
		live, err := c.resource(want).Get(ctx, want.GetName(), metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			continue
		}
		if err != nil {
			return world.Seen[bool]{}, err
		}
		if found++; includes(live.Object, want.Object) {
			current++
		}
	}
	if found == 0 {
		return world.None[bool](), nil
	}
	return world.Have(current == len(objects)), nil
}

// includes reports whether a decoded JSON value has all of another. Defaults, and
// the fields and list items that others add, make no difference: apply would leave them too.
func includes(live, want any) bool {
	switch want := want.(type) {
	case map[string]any:
		fields, _ := live.(map[string]any)
		for name, value := range want {
			if !includes(fields[name], value) {
				return false
			}
		}
		return true
	case []any:
		items, _ := live.([]any)
		return !slices.ContainsFunc(want, func(wanted any) bool {
			return !slices.ContainsFunc(items, func(item any) bool { return includes(item, wanted) })
		})
	default:
		return live == want
	}
}

// Apply applies an add-on's objects on the server, in order.
func (a *API) Apply(ctx context.Context, via []world.Server, addon render.Addon) error {
	objects, err := objectsOf(addon)
	if err != nil {
		return err
	}
	for _, object := range objects {
		if err := a.write(ctx, via, "apply "+object.GetKind()+" "+object.GetName(), func(ctx context.Context, c *client) error {
			_, err := c.resource(object).Apply(ctx, object.GetName(), object, metav1.ApplyOptions{FieldManager: fieldManager, Force: true})
			return err
		}); err != nil {
			return fmt.Errorf("%w; if it was replaced by hand, delete it and run apply again", err)
		}
	}
	return nil
}

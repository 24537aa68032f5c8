package spec

import (
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// extensionPrefix starts the top-level keys that are ignored, as a place for anchors.
const extensionPrefix = "x-"

// home is a place in the format where a field belongs.
type home struct{ name, path string }

// stray explains a key that its section does not have. The field that the user
// seems to have meant is marked as failed, so that it is not also called missing.
func (d *decoder) stray(e entry, section reflect.Type, at *place) {
	at.hasStrayKey = true
	names, planned := fieldNames(d.fieldsOf(section)), plannedFields(section)
	near, homes := nearMiss(e.name, names), d.homesOf(e.name)
	if slices.Contains(planned, nearMiss(e.name, slices.Concat(names, planned))) {
		near = ""
	}
	meant, wrong := "", &fault{cause: "unknown field " + quote(e.name)}
	switch nearPlanned := nearMiss(e.name, planned); {
	case slices.Contains(planned, e.name):
		wrong = unsupported(quote(e.name), "remove it")
	case near != "" && (len(homes) == 0 || isSlip(e.name, near, at)):
		meant, wrong.remedy = near, "did you mean "+quote(near)+"?"
	case len(homes) > 0:
		var paths []string
		for _, h := range homes {
			d.misplaced[h.name] = true
			paths = append(paths, h.path)
		}
		wrong.remedy = "it belongs " + either(paths) + ", so move or remove it"
	case nearPlanned != "":
		wrong.remedy = "remove it (the nearest field, " + quote(nearPlanned) + ", needs a later version of Atoll)"
	case strings.HasPrefix(e.name, extensionPrefix):
		wrong.remedy = "move it to the top level, the only place for " + extensionPrefix + " keys"
	default:
		wrong.remedy = "remove it, or use " + either(names)
	}
	if meant != "" && !at.at(meant).given {
		at.at(meant).failed = true
	}
	d.add(positionOf(e.key), at.at(e.name), wrong)
}

// isSlip decides for the near miss when a key is also a field of another level.
func isSlip(key, near string, section *place) bool {
	return fold(key) == fold(near) || !section.at(near).given && editDistance(fold(key), fold(near)) == 1
}

// underIndented reports a field, such as count, that stands among the named sections that should hold it.
func (d *decoder) underIndented(e entry, section reflect.Type, at *place) bool {
	value := resolve(e.value)
	if section.Kind() != reflect.Struct || !isSection(section) || value.Kind == yaml.MappingNode || isNull(value) {
		return false
	}
	if _, isField := fieldNamed(d.fieldsOf(section), e.name); !isField {
		return false
	}
	d.misplaced[e.name] = true
	d.refuse(at, &fault{
		quote(e.name) + " stands where a name is expected",
		"indent it under the " + strings.ToLower(section.Name()) + " that it belongs to",
	})
	return true
}

// homesOf finds the fields of any level that key names, also as a dotted path such as kubernetes.version.
func (d *decoder) homesOf(key string) []home {
	if d.homes == nil {
		d.homes = map[string][]home{}
		d.indexHomes(reflect.TypeFor[Cluster](), "")
	}
	return d.homes[fold(key[strings.LastIndex(key, ".")+1:])]
}

func (d *decoder) indexHomes(t reflect.Type, path string) {
	switch {
	case t.Kind() == reflect.Pointer:
		d.indexHomes(t.Elem(), path)
	case t.Kind() == reflect.Map:
		d.indexHomes(t.Elem(), path+".NAME")
	case isSection(t):
		where := "at the top level"
		if path != "" {
			where = "under " + path[1:]
		}
		for _, f := range d.fieldsOf(t) {
			d.homes[fold(f.name)] = append(d.homes[fold(f.name)], home{f.name, where})
			d.indexHomes(f.typ, path+"."+f.name)
		}
	}
}

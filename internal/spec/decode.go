package spec

import (
	"fmt"
	"reflect"
	"strings"

	"go.yaml.in/yaml/v3"
)

// maxNamedEntries leaves room for an entry for each Node of the largest cluster that Kubernetes supports.
const maxNamedEntries = 5000

// decoder fills the spec's structs from a node tree that inspect has passed.
// It goes on after a problem, and marks the place of each value that failed.
type decoder struct {
	*report
	fields map[reflect.Type][]field
	homes  map[string][]home
	// misplaced holds the names of fields that were found at the wrong level.
	misplaced map[string]bool
	// absent is judged last, as the misplaced field may come later in the file.
	absent []absence
}

type absence struct {
	field *field
	at    *place
}

func decode(r *report, document *yaml.Node) (*Cluster, *place) {
	d := &decoder{report: r, fields: map[reflect.Type][]field{}, misplaced: map[string]bool{}}
	cluster, root := &Cluster{}, &place{key: positionOf(document)}
	out := reflect.ValueOf(cluster).Elem()
	d.value(document, out, field{typ: out.Type(), example: "apiVersion: atoll/v1"}, root)
	for _, each := range d.absent {
		switch {
		case d.wasMisplaced(each.at):
			each.at.failed = true
		case each.field.required && !d.full():
			d.refuse(each.at, missing(*each.field))
		}
	}
	return cluster, root
}

// wasMisplaced reports whether an absent field, or an absent section around it, is elsewhere in the file.
func (d *decoder) wasMisplaced(at *place) bool {
	for ; at != nil && !at.given; at = at.parent {
		if d.misplaced[at.name] {
			return true
		}
	}
	return false
}

func missing(f field) *fault {
	return &fault{"the required field " + quote(f.name) + " is missing or empty", "add it, as in `" + f.name + ": " + f.sample() + "`"}
}

func (d *decoder) fieldsOf(section reflect.Type) []field {
	if _, known := d.fields[section]; !known {
		d.fields[section] = fieldsOf(section)
	}
	return d.fields[section]
}

func (d *decoder) value(node *yaml.Node, out reflect.Value, f field, at *place) {
	if d.full() {
		return
	}
	if out.Kind() == reflect.Pointer {
		out.Set(reflect.New(out.Type().Elem()))
		out = out.Elem()
	}
	at.value = positionOf(node)
	node = resolve(node)
	at.given = !isNull(node)
	if where, wrong := spellingFault(node); wrong != nil {
		d.add(where, at, wrong)
		at.failed = true
		return
	}
	switch kind := nodeKindFor(out.Type()); {
	case !at.given && isSection(out.Type()):
		d.section(nil, out, at)
	case !at.given && out.Kind() == reflect.String:
	case at.given && node.Kind == yaml.ScalarNode && out.Type() == reflect.TypeFor[FlagValues]():
		out.Set(reflect.ValueOf(FlagValues{node.Value}))
	case at.given && node.Kind == yaml.ScalarNode && out.Type() == reflect.TypeFor[Backends]():
		if node.Value != apiBackends {
			d.refuse(at, &fault{"unknown backends " + quote(node.Value), "write api, or as in `" + f.example + "`"})
		}
	case !at.given || node.Kind != kind:
		d.refuse(at, mismatch(node, f, kind))
	case kind == yaml.ScalarNode:
		d.refuse(at, setScalar(out, f, node.Value))
	case kind == yaml.SequenceNode:
		d.list(node.Content, out, f, at)
	case out.Kind() == reflect.Map:
		d.named(d.entries(node, at), out, f, at)
	default:
		d.section(d.entries(node, at), out, at)
	}
}

// entries lists a mapping's entries and notes the positions of their keys.
func (d *decoder) entries(mapping *yaml.Node, at *place) []entry {
	entries, complete := entriesOf(mapping)
	// inspect has reported the merge that was left out. What it held is
	// unknown, so nothing here can be called missing.
	at.distrustIf(!complete)
	for _, e := range entries {
		child := at.at(e.name)
		child.key, child.value = positionOf(e.key), positionOf(e.key)
	}
	return entries
}

func (d *decoder) section(entries []entry, out reflect.Value, at *place) {
	fields := d.fieldsOf(out.Type())
	present := make([]bool, len(fields))
	var strays []entry
	for _, e := range entries {
		f, known := fieldNamed(fields, e.name)
		switch {
		case known:
			present[f.index] = d.field(e, out, f, at.at(e.name))
		case at.parent != nil || !strings.HasPrefix(e.name, extensionPrefix):
			strays = append(strays, e)
		}
	}
	for _, e := range strays {
		if !d.full() {
			d.stray(e, out.Type(), at)
		}
	}
	for i := range fields {
		if !present[i] {
			d.leftOut(out.Field(i), &fields[i], at.at(fields[i].name))
		}
	}
}

// field decodes one entry of a section, and reports whether it holds a value.
func (d *decoder) field(e entry, section reflect.Value, f field, at *place) bool {
	defer at.distrustIf(e.repeated)
	value := resolve(e.value)
	// A bare `local:` selects that cloud; any other null is as if left out.
	if isNull(value) && !f.typ.Implements(reflect.TypeFor[cloud]()) {
		return false
	}
	if wrong := plannedValueFault(section.Type(), f.name, value); wrong != nil {
		at.value = positionOf(e.value)
		d.refuse(at, wrong)
		return true
	}
	if pool, is := section.Addr().Interface().(*Pool); is && f.name == "count" && value.Kind == yaml.MappingNode {
		var bounds CountRange
		d.value(e.value, reflect.ValueOf(&bounds).Elem(), field{typ: reflect.TypeOf(bounds)}, at)
		pool.Count, pool.Max = bounds.Min, bounds.Max
		return true
	}
	d.value(e.value, section.Field(f.index), f, at)
	return !f.required || f.typ.Kind() != reflect.Map || section.Field(f.index).Len() > 0
}

func (d *decoder) leftOut(out reflect.Value, f *field, at *place) {
	d.absent = append(d.absent, absence{f, at})
	switch {
	case f.preset != "":
		d.refuse(at, setScalar(out, *f, f.preset))
	case out.Kind() == reflect.Struct && isSection(f.typ):
		d.section(nil, out, at)
	}
}

// named decodes a mapping whose keys the user chooses. An empty one stays nil, as JSON gives it back.
func (d *decoder) named(entries []entry, out reflect.Value, f field, at *place) {
	if len(entries) > maxNamedEntries {
		d.refuse(at, &fault{fmt.Sprintf("there are more than %d entries here", maxNamedEntries), "remove what the cluster does not need"})
		return
	}
	if len(entries) > 0 {
		out.Set(reflect.MakeMapWithSize(out.Type(), len(entries)))
	}
	for _, e := range entries {
		if d.full() {
			return
		}
		value, child := reflect.New(f.typ.Elem()).Elem(), at.at(e.name)
		if !d.underIndented(e, value.Type(), child) {
			d.value(e.value, value, f.element(), child)
		}
		child.distrustIf(e.repeated)
		out.SetMapIndex(reflect.ValueOf(e.name), value)
	}
}

func (d *decoder) list(items []*yaml.Node, out reflect.Value, f field, at *place) {
	if len(items) > 0 {
		out.Set(reflect.MakeSlice(out.Type(), len(items), len(items)))
	}
	for i, node := range items {
		item := at.item(i)
		item.key = positionOf(node)
		d.value(node, out.Index(i), f.element(), item)
	}
}

func nodeKindFor(t reflect.Type) yaml.Kind {
	switch {
	case t.Kind() == reflect.Map || isSection(t):
		return yaml.MappingNode
	case t.Kind() == reflect.Slice:
		return yaml.SequenceNode
	}
	return yaml.ScalarNode
}

func mismatch(found *yaml.Node, f field, want yaml.Kind) *fault {
	wanted, remedy := "a single value", "write one word or number"
	switch form, isText := textFormOf(f.typ); {
	case isText:
		wanted = form.noun
	case want == yaml.SequenceNode:
		wanted, remedy = "a list", "put its items in [brackets]"
	case f.typ.Kind() == reflect.Map:
		wanted, remedy = "a mapping by name", "write `NAME: ...` for each entry"
	case want == yaml.MappingNode:
		wanted, remedy = "a mapping", "write its fields as `key: value`, indented on lines of their own"
	}
	if sample := f.sample(); sample != "" {
		remedy = "write it as in `" + sample + "`"
	}
	if want == yaml.MappingNode && strings.Contains(found.Value, ":") && !strings.Contains(found.Value, ": ") {
		remedy = "put a space after each key's colon"
	}
	return &fault{"expected " + wanted + ", found " + describeNode(found), remedy}
}

func describeNode(node *yaml.Node) string {
	switch {
	case node.Kind == yaml.MappingNode:
		return "a mapping"
	case node.Kind == yaml.SequenceNode:
		return "a list"
	case isNull(node):
		return "nothing"
	}
	// The text is not quoted: given the wrong file, it could be a key or a password.
	return "a single value"
}

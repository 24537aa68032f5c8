package spec

import (
	"cmp"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// field is a field of the spec, as its struct tags describe it.
type field struct {
	index int
	typ   reflect.Type

	name     string   // json: the key in the file
	doc      string   // doc: what an editor shows
	required bool     // required:"true": may not be left out, null or an empty mapping
	preset   string   // default: the scalar that stands in for a value left out or null
	example  string   // example: a valid value in YAML, for remedies
	enum     []string // enum: the only values allowed, with commas between
	min, max *int     // min, max: the bounds of a number
}

// fieldsOf leaves out those with no doc, which no file can set. They must come last.
func fieldsOf(section reflect.Type) []field {
	fields := make([]field, section.NumField())
	for i := range fields {
		declared := section.Field(i)
		tag := declared.Tag
		if tag.Get("doc") == "" {
			return fields[:i]
		}
		name, _, _ := strings.Cut(tag.Get("json"), ",")
		fields[i] = field{
			index: i, typ: declared.Type, name: name,
			doc:      tag.Get("doc"),
			required: tag.Get("required") == "true",
			preset:   tag.Get("default"),
			example:  tag.Get("example"),
			enum:     strings.FieldsFunc(tag.Get("enum"), func(r rune) bool { return r == ',' }),
			min:      bound(tag.Get("min")),
			max:      bound(tag.Get("max")),
		}
	}
	return fields
}

func bound(tag string) *int {
	n, err := strconv.Atoi(tag)
	if err != nil {
		return nil
	}
	return &n
}

// element describes the values of a map or the items of a list.
func (f field) element() field { return field{typ: f.typ.Elem()} }

// sample is a valid value to show in a remedy, or "".
func (f field) sample() string {
	if len(f.enum) > 0 {
		return f.enum[0]
	}
	form, _ := textFormOf(f.typ)
	return cmp.Or(f.example, f.preset, form.example)
}

// isSection reports whether values of t are written as a mapping with fixed keys.
func isSection(t reflect.Type) bool {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	_, isText := textFormOf(t)
	return t.Kind() == reflect.Struct && !isText
}

func fieldNamed(fields []field, name string) (field, bool) {
	if i := slices.IndexFunc(fields, func(f field) bool { return f.name == name }); i >= 0 {
		return fields[i], true
	}
	return field{}, false
}

func fieldNames(fields []field) []string {
	names := make([]string, len(fields))
	for i, f := range fields {
		names[i] = f.name
	}
	return names
}

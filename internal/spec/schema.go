package spec

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// schema is the part of JSON Schema that the spec needs. Draft 7 is the newest that all common editors know.
type schema struct {
	Dialect     string `json:"$schema,omitempty"`
	Title       string `json:"title,omitempty"`
	Description string `json:"description,omitempty"`

	Type     []string          `json:"type,omitempty"`
	Default  json.RawMessage   `json:"default,omitempty"`
	Enum     []json.RawMessage `json:"enum,omitempty"`
	Examples []json.RawMessage `json:"examples,omitempty"`
	Pattern  string            `json:"pattern,omitempty"`
	Minimum  *int              `json:"minimum,omitempty"`
	Maximum  *int              `json:"maximum,omitempty"`
	Items    *schema           `json:"items,omitempty"`
	AnyOf    []*schema         `json:"anyOf,omitempty"`

	Properties           map[string]*schema `json:"properties,omitempty"`
	PatternProperties    map[string]*schema `json:"patternProperties,omitempty"`
	AdditionalProperties *otherProperties   `json:"additionalProperties,omitempty"`
	PropertyNames        *schema            `json:"propertyNames,omitempty"`
	Required             []string           `json:"required,omitempty"`
	MinProperties        int                `json:"minProperties,omitempty"`
}

// otherProperties is the schema of keys that are not listed; without one they are forbidden.
type otherProperties struct{ allowed *schema }

func (o otherProperties) MarshalJSON() ([]byte, error) {
	if o.allowed == nil {
		return []byte("false"), nil
	}
	return json.Marshal(o.allowed)
}

// Schema is the JSON Schema of the spec. It accepts all that the loader does,
// and leaves the rules across fields to the loader.
func Schema() ([]byte, error) {
	root := schemaOf(field{typ: reflect.TypeFor[Cluster](), doc: "A Kubernetes cluster, as Atoll builds and keeps it."})
	root.Dialect, root.Title = "http://json-schema.org/draft-07/schema#", "Atoll cluster"
	root.PatternProperties = map[string]*schema{"^" + extensionPrefix: {Description: "Ignored: a place for YAML anchors."}}
	data, err := json.MarshalIndent(root, "", "  ")
	if err != nil {
		return nil, fmt.Errorf("write the spec's JSON Schema: %w", err)
	}
	return append(data, '\n'), nil
}

func schemaOf(f field) *schema {
	if f.typ.Kind() == reflect.Pointer {
		f.typ = f.typ.Elem()
	}
	s := &schema{Description: f.doc}
	switch {
	case isSection(f.typ):
		if s.describeSection(f.typ); f.typ == reflect.TypeFor[Backends]() {
			s.Type, s.Pattern = append(s.Type, "string"), "^"+apiBackends+"$"
		}
	case f.typ.Kind() == reflect.Map:
		s.Type, s.AdditionalProperties = []string{"object"}, &otherProperties{schemaOf(f.element())}
		if byDomain := f.typ.Elem() == reflect.TypeFor[Name]() || f.typ.Elem() == reflect.TypeFor[Zone](); isSection(f.typ.Elem()) && !byDomain {
			s.PropertyNames = &schema{Pattern: nameSyntax.String()}
		}
		if f.required {
			s.MinProperties = 1
		}
	case f.typ.Kind() == reflect.Slice:
		item := f.element()
		item.required = true
		s.Type, s.Items = []string{"array"}, schemaOf(item)
		if f.typ == reflect.TypeFor[FlagValues]() {
			s.Type = append(s.Type, s.Items.Type...)
		}
	default:
		s.describeScalar(f)
	}
	if !f.required && len(s.Required) == 0 && s.MinProperties == 0 {
		s.Type = append(s.Type, "null")
		if s.Enum != nil {
			s.Enum = append(s.Enum, json.RawMessage("null"))
		}
	}
	return s
}

func (s *schema) describeSection(section reflect.Type) {
	s.Type, s.Properties, s.AdditionalProperties = []string{"object"}, map[string]*schema{}, &otherProperties{}
	for _, f := range fieldsOf(section) {
		property := schemaOf(f)
		s.Properties[f.name] = property
		if f.required || f.typ.Kind() == reflect.Struct && len(property.Required) > 0 {
			s.Required = append(s.Required, f.name)
		}
	}
	if section == reflect.TypeFor[Provider]() {
		s.MinProperties = 1
	}
	if section == reflect.TypeFor[Pool]() {
		count, bounds := s.Properties["count"], schemaOf(field{typ: reflect.TypeFor[CountRange]()})
		count.Type, count.Properties, count.Required, count.AdditionalProperties = append(count.Type, "object"), bounds.Properties, bounds.Required, bounds.AdditionalProperties
		s.AnyOf = []*schema{{Required: []string{"count"}}, {Required: []string{"hosts"}}}
	}
}

func (s *schema) describeScalar(f field) {
	literal := func(text string) json.RawMessage { return json.RawMessage(text) }
	switch form, isText := textFormOf(f.typ); {
	case f.typ.Kind() == reflect.Int:
		s.Type, s.Pattern, s.Minimum, s.Maximum = []string{"integer", "string"}, wholeNumberPattern, f.min, f.max
	case f.typ.Kind() == reflect.Bool:
		s.describeBool(f.enum)
	case isText:
		s.Type, s.Pattern, literal = []string{"string"}, form.pattern, jsonString
	case len(f.enum) > 0:
		s.Type, literal = []string{"string"}, jsonString
		for _, choice := range f.enum {
			s.Enum = append(s.Enum, jsonString(choice))
		}
	default:
		s.Type, literal = []string{"string", "number", "boolean"}, jsonString
	}
	if f.preset != "" {
		s.Default = literal(f.preset)
	}
	if f.typ == reflect.TypeFor[Version]() {
		s.Type = append(s.Type, "number") // an unquoted 1.34
		for _, known := range slices.Backward(KnownVersions()) {
			s.Examples = append(s.Examples, jsonString(known.String()))
		}
	}
}

func (s *schema) describeBool(only []string) {
	s.Type = []string{"boolean", "string"}
	var words []string
	for _, value := range []bool{true, false} {
		if len(only) == 0 || slices.Contains(only, strconv.FormatBool(value)) {
			words = append(words, boolSpellings(value)...)
		}
	}
	s.Pattern = "^(" + strings.Join(words, "|") + ")$"
	for _, value := range only {
		s.Enum = append(s.Enum, json.RawMessage(value))
	}
	if len(only) > 0 {
		for _, word := range words {
			s.Enum = append(s.Enum, jsonString(word))
		}
	}
}

// jsonString quotes the plain ASCII of a tag, for which Go and JSON agree.
func jsonString(text string) json.RawMessage { return json.RawMessage(strconv.Quote(text)) }

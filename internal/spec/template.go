package spec

import (
	"reflect"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Template is the commented spec that `atoll init` writes for a kind of
// provider and a cluster name. What it returns is valid.
func Template(provider, name string) ([]byte, error) {
	kinds := cloudFields()
	kind, known := fieldNamed(kinds, provider)
	if !known {
		return nil, &fault{
			"there is no template for the provider " + quote(provider),
			"use one that this version of Atoll knows: " + either(fieldNames(kinds)),
		}
	}
	if wrong := nameFault("cluster name", name); wrong != nil {
		return nil, wrong
	}
	// A name such as null or 123 needs quotes to stay text.
	if plain := (yaml.Node{Kind: yaml.ScalarNode, Value: name}); plain.ShortTag() != "!!str" {
		name = strconv.Quote(name)
	}
	text := reflect.New(kind.typ.Elem()).Interface().(cloud).template()
	data := []byte(strings.NewReplacer("{{name}}", name, "{{version}}", newestVersion().String()).Replace(text))
	if _, problems := parse("", data); len(problems) > 0 {
		return nil, &fault{problems[0].Cause, problems[0].Remedy}
	}
	return data, nil
}

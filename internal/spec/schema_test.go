package spec_test

import (
	"bytes"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"

	"github.com/atoll-project/atoll/internal/spec"
)

func examples(t testing.TB) map[string]string {
	t.Helper()
	paths, err := filepath.Glob("../../examples/*.yaml")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no examples: %v", err)
	}
	texts := map[string]string{}
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		texts[filepath.Base(path)] = string(data)
	}
	return texts
}

func compileSchema(t testing.TB) *jsonschema.Schema {
	t.Helper()
	data, err := spec.Schema()
	if err != nil {
		t.Fatal(err)
	}
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(data))
	if err != nil {
		t.Fatal(err)
	}
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("atoll.json", document); err != nil {
		t.Fatal(err)
	}
	schema, err := compiler.Compile("atoll.json")
	if err != nil {
		t.Fatal(err)
	}
	return schema
}

// asEditorReads gives the values that a YAML library makes of text by its own rules.
func asEditorReads(t *testing.T, text string) any {
	t.Helper()
	var document any
	if err := yaml.Unmarshal([]byte(text), &document); err != nil {
		t.Fatal(err)
	}
	return document
}

func TestSchemaAcceptsWhatTheLoaderDoes(t *testing.T) {
	schema, texts := compileSchema(t), examples(t)
	maps.Copy(texts, sameAsBase())
	maps.Copy(texts, atTheLimits())
	texts["typed labels"] = strings.Replace(typedLabels, "5: x", "g: x", 1)
	for name, text := range texts {
		t.Run(name, func(t *testing.T) {
			stored := checkRoundTrip(t, mustParse(t, text))
			for _, form := range []string{text, stored} {
				if err := schema.Validate(asEditorReads(t, form)); err != nil {
					t.Error(err)
				}
			}
		})
	}
}

func TestSchemaRejects(t *testing.T) {
	schema := compileSchema(t)
	for name, text := range map[string]string{
		"unknown at the top": base + "colour: red\n",
		"unknown in a pool":  base + "    colour: red\n",
		"unknown in a cloud": edit("local: {}", "local: {colour: red}"),
		"x- below the top":   base + "    x-a: 1\n",
		"planned":            base + "protect: true\n",
		"controller":         base + "controller: {git: {branch: main}}\n",
		"no version":         edit("  version: 1.34.3\n", ""),
		"no kubernetes":      edit("kubernetes:\n  version: 1.34.3\n", ""),
		"old version":        edit("1.34.3", "1.31.0"),
		"no count":           edit("    count: 2\n", ""),
		"negative count":     edit("count: 2", "count: -1"),
		"count in words":     edit("count: 2", "count: two"),
		"no cloud":           edit("local: {}", "{}"),
		"role":               edit("control-plane", "master"),
		"no token":           edit("local: {}", "cloudscale: {region: rma}"),
		"taint":              base + "    taints: [a=b]\n",
		"pool name":          edit("workers", "Workers"),
	} {
		if _, err := spec.Parse("c.yaml", []byte(text)); err == nil {
			t.Errorf("%s: the loader accepts it", name)
		}
		if schema.Validate(asEditorReads(t, text)) == nil {
			t.Errorf("%s: the schema accepts it", name)
		}
	}
}

func TestEveryFieldIsDescribedInSchemaAndManual(t *testing.T) {
	manual, err := os.ReadFile("../../docs/spec.md")
	if err != nil {
		t.Fatal(err)
	}
	defaults := map[string]string{}
	var visit func(s *jsonschema.Schema, path string)
	visit = func(s *jsonschema.Schema, path string) {
		for name, property := range s.Properties {
			if property.Description == "" {
				t.Errorf("%s%s has no description", path, name)
			}
			visit(property, path+name+".")
		}
		if named, ok := s.AdditionalProperties.(*jsonschema.Schema); ok && len(named.Properties) > 0 {
			visit(named, path+"NAME.")
			return
		}
		path = strings.TrimSuffix(path, ".")
		if len(s.Properties) == 0 && !bytes.Contains(manual, []byte("| `"+path+"` |")) {
			t.Errorf("docs/spec.md has no row for %s", path)
		}
		if s.Default != nil {
			value, _ := json.Marshal(*s.Default)
			defaults[path] = string(value)
		}
	}
	visit(compileSchema(t), "")
	for path, want := range map[string]string{
		"network.pods": `"10.128.0.0/13"`, "providers.NAME.local.mtu": "1500", "pools.NAME.role": `"worker"`, "controller.enabled": "true",
	} {
		if defaults[path] != want {
			t.Errorf("the default of %s is %s, want %s", path, defaults[path], want)
		}
	}
}

func TestTemplate(t *testing.T) {
	for _, name := range []string{"demo", "null", "123", "1e3", "true", "2026-01-01"} {
		data, err := spec.Template("local", name)
		if err != nil {
			t.Fatal(err)
		}
		want := mustParse(t, edit("demo", `"`+name+`"`))
		if d := diff(want, mustParse(t, string(data))); d != "" {
			t.Error(d)
		}
		uncommented := regexp.MustCompile(`(?m)^( *)# ( *[a-zA-Z]+:)`).ReplaceAllString(string(data), "$1$2")
		if got := mustParse(t, uncommented); got.Network != want.Network || len(got.Pools["workers"].Taints) != 1 {
			t.Errorf("with its suggestions taken, the template is %+v", got)
		}
	}
	for _, c := range []struct{ provider, name, want string }{
		{"azure", "demo", "knows: local"},
		{"local", "a\nkind: b", "not a valid cluster name"},
		{"local", strings.Repeat("n", 50), "shorten"},
	} {
		if data, err := spec.Template(c.provider, c.name); data != nil || err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

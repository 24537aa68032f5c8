// Package internal has only the test of the rules that keep its packages apart.
package internal

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const prefix = "github.com/atoll-project/atoll/internal/"

func imports(t *testing.T, field string, patterns ...string) map[string][]string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), "go", append([]string{"list", "-f", `{{.ImportPath}} {{join .` + field + ` " "}}`}, patterns...)...).Output()
	if err != nil {
		t.Fatalf("go list %v: %v", patterns, err)
	}
	graph := map[string][]string{}
	for line := range strings.Lines(strings.ReplaceAll(string(out), prefix, "./")) {
		words := strings.Fields(line)
		graph[words[0]] = words[1:]
	}
	return graph
}

func TestEachLayerImportsOnlyThoseBelow(t *testing.T) {
	data := []string{"./spec", "./world", "./nodedoc"}
	pure := append([]string{"./release", "./pki", "./render"}, data...)
	allowed := map[string][]string{
		"./spec": nil, "./world": nil, "./nodedoc": nil, "./pki": nil, "./remote": nil,
		"./release":   data,
		"./provider":  {"./world"},
		"./render":    pure,
		"./plan":      pure,
		"./engine":    append([]string{"./plan", "./provider", "./wait"}, pure...),
		"./agent":     {"./agent/mesh", "./nodedoc", "./relay", "./world", "./wait"},
		"./cloudhttp": nil,
		"./dns":       {"./world", "./wait"},
	}
	graph := imports(t, "Imports", "./...")
	for name, may := range allowed {
		if graph[name] == nil {
			t.Errorf("there is no package %s", name)
		}
		for _, imported := range graph[name] {
			if strings.HasPrefix(imported, "./") && !slices.Contains(may, imported) {
				t.Errorf("%s must not import %s", name, imported)
			}
		}
	}
	for name, imported := range graph {
		for _, other := range imported {
			if strings.HasPrefix(other, "./sim") && !strings.HasPrefix(name, "./sim") {
				t.Errorf("%s imports %s, but the product knows no simulator", name, other)
			}
			if strings.HasPrefix(other, "./provider/") && name != "./cli" && !strings.HasPrefix(name, other) {
				t.Errorf("%s imports %s, but only cli constructs providers", name, other)
			}
		}
	}
}

func TestThePlannerDoesNoIO(t *testing.T) {
	for name, imported := range imports(t, "Imports", "./plan", "./render", "./world", "./nodedoc", "./release") {
		for _, banned := range []string{"os", "os/exec", "net", "net/http", "context", "crypto/rand", "math/rand", "math/rand/v2"} {
			if slices.Contains(imported, banned) {
				t.Errorf("%s must not import %s", name, banned)
			}
		}
	}
}

func TestTheAgentAndTheCoreStayLight(t *testing.T) {
	for name, dependencies := range imports(t, "Deps", "../cmd/atoll-agent", "./engine") {
		for _, dependency := range dependencies {
			for _, heavy := range []string{"k8s.io/", "google.golang.org/grpc", "./provider/", "./localcloud"} {
				if strings.HasPrefix(dependency, heavy) {
					t.Errorf("%s depends on %s", name, dependency)
				}
			}
		}
	}
}

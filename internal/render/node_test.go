package render

import (
	"slices"
	"testing"

	"github.com/atoll-project/atoll/internal/nodedoc"
	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

func example(t *testing.T) *Cluster {
	t.Helper()
	s, err := spec.Load(t.Context(), "../../examples/local.yaml")
	if err != nil {
		t.Fatal(err)
	}
	return &Cluster{Network: s.Network, Kubernetes: s.Kubernetes, Source: spec.Upstream, MTU: 1420}
}

func machineOf(role spec.Role) Machine {
	m := Machine{Name: "demo-1", Entry: world.Entry{Role: string(role)}, Version: spec.KnownVersions()[0]}
	if role == spec.ControlPlane {
		m.Entry.EtcdPeers = []world.EtcdPeer{{Name: m.Name}}
	}
	return m
}

func TestAWorkerGetsNoKeyOfTheCluster(t *testing.T) {
	keys := func(role spec.Role) (found []string) {
		for origin, supply := range Document(example(t), machineOf(role)).Supplies {
			cert, isCert := supply.(Certificate)
			if _, isKey := supply.(Key); isKey || (isCert && cert.Authority != KubernetesCA) {
				found = append(found, origin)
			}
		}
		return found
	}
	if onWorker, onControl := keys(spec.Worker), keys(spec.ControlPlane); len(onWorker) > 0 || len(onControl) == 0 {
		t.Errorf("a worker gets %q, and a control plane %q", onWorker, onControl)
	}
}

// A certificate that no unit lists would be renewed on disk and expire in memory.
func TestEveryCredentialRestartsAUnit(t *testing.T) {
	node := Document(example(t), machineOf(spec.ControlPlane))
	for _, file := range node.Document.Files {
		switch node.Supplies[file.Origin].(type) {
		case Certificate, Key, Authority:
			// The API server watches its serving certificate.
			watched := file.Path == pkiDir+"/apiserver.pem"
			if watched == slices.ContainsFunc(node.Document.Units, func(u nodedoc.Unit) bool { return slices.Contains(u.Inputs, file.Path) }) {
				t.Errorf("%s restarts no unit, or is watched and does", file.Path)
			}
		}
	}
}

func TestAnArgumentStaysOneWordOfAUnit(t *testing.T) {
	for word, want := range map[string]string{
		"--a=b,c:/d":          "--a=b,c:/d",
		"":                    `""`,
		";":                   `";"`,
		`%h $HOME "x" \`:      `"%%h $$HOME \x22x\x22 \x5c"`,
		"a\nExecStartPost=/x": `"a\x0aExecStartPost=/x"`,
	} {
		if got := unitWord(word); got != want {
			t.Errorf("%q became %s, want %s", word, got, want)
		}
	}
}

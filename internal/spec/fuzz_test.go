package spec_test

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"unicode"

	"github.com/atoll-project/atoll/internal/spec"
)

// checkRoundTrip stores a cluster as the record does, reads it back both ways, and returns the JSON.
func checkRoundTrip(t *testing.T, cluster *spec.Cluster) string {
	t.Helper()
	stored, err := json.Marshal(cluster)
	if err != nil {
		t.Fatal(err)
	}
	var back spec.Cluster
	if err := json.Unmarshal(stored, &back); err != nil {
		t.Fatal(err)
	}
	if d := diff(cluster, &back) + diff(cluster, mustParse(t, string(stored))); d != "" {
		t.Error(d)
	}
	if again, err := json.Marshal(back); err != nil || string(again) != string(stored) {
		t.Errorf("stored as\n%s\nand then as\n%s (%v)", stored, again, err)
	}
	return string(stored)
}

func FuzzParse(f *testing.F) {
	for _, seeds := range []map[string]string{examples(f), sameAsBase(), atTheLimits()} {
		for _, text := range seeds {
			f.Add([]byte(text))
		}
	}
	for _, text := range []string{"", "\xff\xfea\x00:\x00", "a: &a [*a]", "? [a]\n: !b |\n c\n---\n{", "<<: [1, {}]", typedLabels} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		cluster, err := spec.Parse("c.yaml", data)
		if err == nil {
			checkRoundTrip(t, cluster)
			if last := len(cluster.Pools); !cluster.Network.MeshAddress(last).IsValid() || !cluster.Network.PodRange(last).IsValid() {
				t.Errorf("no slot %d in %+v", last, cluster.Network)
			}
			return
		}
		problems, _ := errors.AsType[spec.Problems](err)
		if len(problems) == 0 || cluster != nil {
			t.Fatalf("got %+v, %#v", cluster, err)
		}
		for i, p := range problems {
			if p.Line < 1 || p.Column < 1 || p.Cause == "" || p.Remedy == "" || strings.ContainsFunc(p.String(), unicode.IsControl) {
				t.Errorf("malformed: %#v", p)
			}
			if i > 0 && p.Line < problems[i-1].Line {
				t.Errorf("out of order:\n%v", problems)
			}
		}
	})
}

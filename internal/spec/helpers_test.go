package spec_test

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/atoll-project/atoll/internal/spec"
)

// base ends inside the pool workers, at line 17, so that a test can append to it.
const base = `apiVersion: atoll/v1
kind: Cluster
name: demo
kubernetes:
  version: 1.34.3
providers:
  here:
    local: {}
pools:
  control:
    provider: here
    role: control-plane
    count: 1
  workers:
    provider: here
    count: 2
`

// edit applies pairs of old and new text to base.
func edit(pairs ...string) string {
	text := base
	for i := 0; i < len(pairs); i += 2 {
		if !strings.Contains(text, pairs[i]) {
			panic("the base spec has no " + pairs[i])
		}
		text = strings.Replace(text, pairs[i], pairs[i+1], 1)
	}
	return text
}

func mustParse(t *testing.T, text string) *spec.Cluster {
	t.Helper()
	cluster, err := spec.Parse("c.yaml", []byte(text))
	if err != nil {
		t.Fatalf("refused:\n%v", err)
	}
	return cluster
}

func problemsOf(t *testing.T, text string) spec.Problems {
	t.Helper()
	cluster, err := spec.Parse("c.yaml", []byte(text))
	problems, ok := errors.AsType[spec.Problems](err)
	if !ok || cluster != nil {
		t.Fatalf("got %+v, %v; want only problems", cluster, err)
	}
	return problems
}

func diff(want, got *spec.Cluster) string {
	return cmp.Diff(want, got, cmpopts.EquateComparable(netip.Prefix{}, netip.Addr{}))
}

// refusal is a spec and every line that it must give, each as "line:column: path|words of the message".
type refusal struct {
	name, text string
	want       []string
}

func refused(name, text string, want ...string) refusal { return refusal{name, text, want} }

func runRefusals(t *testing.T, cases ...refusal) {
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			problems := problemsOf(t, c.text)
			if len(problems) != len(c.want) {
				t.Fatalf("got %d problems, want %d:\n%v", len(problems), len(c.want), problems)
			}
			for i, p := range problems {
				where, words, _ := strings.Cut(c.want[i], "|")
				got := strings.TrimSuffix(fmt.Sprintf("%d:%d: %s", p.Line, p.Column, p.Path), ": ")
				if got != where || !strings.Contains(p.Cause+"; "+p.Remedy, words) {
					t.Errorf("got  %v\nwant %s", p, c.want[i])
				}
			}
		})
	}
}

package spec

import (
	"fmt"
	"slices"
	"strings"
)

// Taint is written as key=value:Effect or key:Effect.
type Taint struct{ Key, Value, Effect string }

func taintEffects() []string { return []string{"NoSchedule", "PreferNoSchedule", "NoExecute"} }

// String is the taint as kubectl writes it.
func (t Taint) String() string {
	if t.Value == "" {
		return t.Key + ":" + t.Effect
	}
	return t.Key + "=" + t.Value + ":" + t.Effect
}

// MarshalText writes the taint as String does.
func (t Taint) MarshalText() ([]byte, error) { return []byte(t.String()), nil }

// UnmarshalText reads a taint and checks it by the rules of Kubernetes.
func (t *Taint) UnmarshalText(text []byte) error {
	pair, effect, found := strings.Cut(string(text), ":")
	if !found {
		return &fault{
			"the taint " + quote(string(text)) + " has no effect",
			"write key=value:Effect or key:Effect, where Effect is " + either(taintEffects()),
		}
	}
	key, value, _ := strings.Cut(pair, "=")
	if wrong := labelKeyFault("taint key", key); wrong != nil {
		return wrong
	}
	if wrong := labelValueFault("taint value", value); wrong != nil {
		return wrong
	}
	if !slices.Contains(taintEffects(), effect) {
		return notAmong("taint effect", effect, taintEffects())
	}
	*t = Taint{key, value, effect}
	return nil
}

func checkTaints(r *report, taints []Taint, at *place) {
	seen := map[Taint]*place{}
	for i, taint := range taints {
		item := at.item(i)
		if !item.usable() {
			continue
		}
		identity := Taint{Key: taint.Key, Effect: taint.Effect}
		if first, repeated := seen[identity]; repeated {
			r.refuse(item, &fault{
				fmt.Sprintf("the taint %s is given twice, first at %s", quote(identity.String()), first.value),
				"keep one value for each key and effect",
			})
			continue
		}
		seen[identity] = item
	}
}

package spec_test

import (
	"encoding/json"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/atoll-project/atoll/internal/spec"
)

func TestDefaults(t *testing.T) {
	rollout := spec.Rollout{Surge: 1, DrainTimeout: spec.Duration{Duration: 10 * time.Minute}, OnDrainTimeout: "hold"}
	want := &spec.Cluster{
		APIVersion: "atoll/v1", Kind: "Cluster", Name: "demo",
		Kubernetes: spec.Kubernetes{Version: spec.Version{Major: 1, Minor: 34, Patch: 3}, CertificateLifetime: spec.Duration{Duration: 365 * 24 * time.Hour}},
		Network: spec.Network{
			Pods: netip.MustParsePrefix("10.128.0.0/13"), PodPrefixLength: 24,
			Services: netip.MustParsePrefix("10.96.0.0/16"), Mesh: netip.MustParsePrefix("10.250.0.0/16"), Domain: "cluster.local",
		},
		Providers:  map[string]spec.Provider{"here": {Local: &spec.Local{MTU: 1500}}},
		Controller: spec.Controller{Enabled: true, RepairAfter: spec.Duration{Duration: 5 * time.Minute}, ShrinkAfter: spec.Duration{Duration: 10 * time.Minute}},
		Backups:    spec.Backups{Keep: spec.Duration{Duration: 14 * 24 * time.Hour}},
		Pools: map[string]spec.Pool{
			"control": {Provider: "here", Role: spec.ControlPlane, Count: 1, Size: "unlimited", Image: "debian-12", Zones: []string{"a"}, Rollout: rollout},
			"workers": {Provider: "here", Role: spec.Worker, Count: 2, Size: "unlimited", Image: "debian-12", Zones: []string{"a"}, Rollout: rollout},
		},
	}
	got := mustParse(t, base)
	if d := diff(want, got); d != "" {
		t.Error(d)
	}
	if !got.AllLocal() || got.Providers["here"].Kind() != "local" || got.ControlPlaneCount() != 1 {
		t.Errorf("AllLocal %t, Kind %q, ControlPlaneCount %d", got.AllLocal(), got.Providers["here"].Kind(), got.ControlPlaneCount())
	}
	got.Providers["other"] = spec.Provider{}
	if got.AllLocal() || got.Providers["other"].Kind() != "" {
		t.Error("a provider with no cloud counts as local")
	}
}

// sameAsBase holds other ways to write base. The schema's test reads them too.
func sameAsBase() map[string]string {
	return map[string]string{
		"version with v":         edit("1.34.3", "v1.34.3"),
		"quoted minor":           edit("1.34.3", `"1.34"`),
		"unquoted minor":         edit("1.34.3", "1.34"),
		"bare local":             edit("local: {}", "local:"),
		"quoted count":           edit("count: 2", `count: "2"`),
		"count with a point":     edit("count: 2", "count: 2.0"),
		"count with a zero":      edit("count: 2", "count: 02"),
		"count with a sign":      edit("count: 2", "count: +2"),
		"standard tags":          edit("count: 2", "count: !!int 2", "demo", "!!str demo"),
		"null fields":            base + "    role:\n    size: ~\n    zones: null\n    labels:\n    taints:\n",
		"empty collections":      base + "    labels: {}\n    taints: []\n",
		"null sections":          base + "network:\ndownloads: ~\ncontroller: {}\n",
		"controller on":          base + "controller: {enabled: true}\n",
		"booleans of YAML 1.1":   edit("local: {}", "local: {internet: no}") + "controller: {enabled: On}\n",
		"scalar alias":           edit("provider: here", "provider: &p here", "provider: here\n    count: 2", "provider: *p\n    count: 2"),
		"alias as a key":         "x-name: &n here\n" + edit("  here:", "  *n :"),
		"merge from a sibling":   edit("control:", "control: &c", "provider: here\n    count: 2", "role: worker\n    count: 2\n    <<: *c"),
		"merge at the top":       edit("kind: Cluster", "<<: {kind: Cluster, name: other}"),
		"anything under x- keys": base + "x-notes: {any: [thing, {at: all}]}\n",
	}
}

func TestOtherSpellingsMeanTheSame(t *testing.T) {
	want := mustParse(t, base)
	for name, text := range sameAsBase() {
		t.Run(name, func(t *testing.T) {
			if d := diff(want, mustParse(t, text)); d != "" {
				t.Error(d)
			}
		})
	}
}

func TestMergePrecedence(t *testing.T) {
	pool := mustParse(t, `x-deep: &deep {image: debian-13, size: large}
x-first: &first {<<: *deep, size: small, count: 7, labels: {from: first}}
x-second: &second {size: medium, image: debian-12-minimal, zones: [z], labels: {also: second}}
`+base+"    <<: [*first, *second]\n").Pools["workers"]
	want := spec.Pool{
		Provider: "here", Role: spec.Worker, Count: 2, Size: "small", Image: "debian-13",
		Zones: []string{"z"}, Labels: map[string]string{"from": "first"}, Rollout: spec.DefaultRollout(),
	}
	if d := cmp.Diff(want, pool); d != "" {
		t.Error(d)
	}
}

const typedLabels = base + "    zones: [1, no]\n    labels: {a: 1.30, b: true, c: 007, d: no, e: , f: 1e3, 5: x}\n"

func TestLabelsKeepTheirText(t *testing.T) {
	pool := mustParse(t, typedLabels).Pools["workers"]
	want := map[string]string{"a": "1.30", "b": "true", "c": "007", "d": "no", "e": "", "f": "1e3", "5": "x"}
	if d := cmp.Diff(want, pool.Labels) + cmp.Diff([]string{"1", "no"}, pool.Zones); d != "" {
		t.Error(d)
	}
}

func TestStrayKeys(t *testing.T) {
	runRefusals(t,
		refused("typo of a required field", edit("count: 2", "cuont: 2"), `16:5: pools.workers.cuont|did you mean "count"?`),
		refused("typo of role", edit("role:", "rol:"), `12:5: pools.control.rol|did you mean "role"?`),
		refused("typo of a section", edit("kubernetes:", "kuberntes:"), `4:1: kuberntes|did you mean "kubernetes"?`),
		refused("singular", edit("providers:", "provider:"), `6:1: provider|did you mean "providers"?`),
		refused("typo of a cloud", edit("local:", "locl:"), `8:5: providers.here.locl|did you mean "local"?`),
		refused("case", edit("apiVersion", "APIVersion"), `1:1: APIVersion|did you mean "apiVersion"?`),
		refused("snake case", base+"network: {pod_prefix_length: 25}\n", `17:11: network.pod_prefix_length|"podPrefixLength"?`),
		refused("too high", edit("kubernetes:\n  version", "version"), "4:1: version|under kubernetes"),
		refused("dotted", edit("kubernetes:\n  version", "kubernetes.version"), `4:1: ["kubernetes.version"]|under kubernetes`),
		refused("too low", base+"    mtu: 1400\n", "17:5: pools.workers.mtu|under providers.NAME.local"),
		refused("indented section", edit("kubernetes:\n  version: 1.34.3\n", "")+"    kubernetes: {version: 1.34}\n", "15:5: pools.workers.kubernetes|at the top level"),
		refused("field among the pools", edit("    count: 2", "  count: 2"), "16:3: pools.count|indent it under the pool"),
		refused("nothing near", base+"colour: red\n", "17:1: colour|remove it, or use apiVersion, kind"),
		refused("near a planned field", base+"adons: {}\n", `17:1: adons|"addons", needs a later version`),
		refused("x- below the top", base+"    x-a: 1\n", "17:5: pools.workers.x-a|top level"),
		refused("under an anchor, once", "x-p: &p {sise: small}\n"+edit("count: 1", "count: 1\n    <<: *p")+"    <<: *p\n",
			`1:10: pools.control.sise|"size"?`),
	)
}

func TestPlannedFieldsAreRefused(t *testing.T) {
	const not = "|this version of Atoll does not support"
	cases := []refusal{
		refused("api", edit("kubernetes:", "kubernetes:\n  api: {oidc: {}}"), "5:9: kubernetes.api.oidc"+not),
		refused("cni", base+"network: {cni: none}\n", "17:11: network.cni"+not),
		refused("cloud", edit("local: {}", "hetzner: {}")+"    size: m1.large\n", "8:5: providers.here.hetzner"+not),
		refused("operators", base+"access: {operators: {}}\n", "17:10: access.operators"+not),
		refused("DNS service", base+"dns: {a.example: {cloudflare: {}}}\n", `17:19: dns["a.example"].cloudflare`+not),
		refused("newer format", edit("atoll/v1", "atoll/v2"), "1:13: apiVersion|upgrade Atoll"),
	}
	for _, key := range strings.Fields("protect machineDefaults addons") {
		cases = append(cases, refused(key, base+key+":\n", "17:1: "+key+not))
	}
	for _, key := range strings.Fields("files sysctls") {
		cases = append(cases, refused(key, base+"    "+key+": x\n", "17:5: pools.workers."+key+not))
	}
	runRefusals(t, cases...)
}

func TestWrongValues(t *testing.T) {
	count := func(text, words string) refusal {
		return refused("count "+text, edit("count: 2", "count: "+text), "16:12: pools.workers.count|"+words)
	}
	runRefusals(t,
		count("-1", "too low"), count("1e9", "not a whole number"), count("2.5", "not a whole number"),
		count("0x10", "not a whole number"), count("010", "octal"), count("two", "from 0 to 10000"),
		count("99999999999999999999999", "too high"), count("-99999999999999999999999", "too low"),
		count("[2]", "found a list"), count("!env N", `tag "!env"`),
		refused("null tag on a value", base+"    size: !!null huge\n", `17:11: pools.workers.size|"huge"`),
		refused("no count", edit("    count: 2\n", ""), `14:3: pools.workers.count|add it, as in`),
		refused("null count", edit("count: 1", "count:"), `13:5: pools.control.count|missing or empty`),
		refused("null section", edit("  version: 1.34.3\n", ""), "4:1: kubernetes.version|`version: 1.34.3`"),
		refused("empty mapping", "{}", "1:1: apiVersion|missing", "1:1: kind|missing", "1:1: name|missing",
			"1:1: kubernetes.version|missing", "1:1: providers|missing", "1:1: pools|missing"),
		refused("no providers", edit("providers:\n  here:\n    local: {}", "providers: {}"), "6:12: providers|missing or empty"),
		refused("enum", edit("control-plane", "controlPlane"), `12:11: pools.control.role|did you mean "control-plane"?`),
		refused("enum far off", edit("control-plane", "master"), `12:11: pools.control.role|use "control-plane", "worker", "balancer" or "bastion"`),
		refused("boolean", edit("local: {}", "local: {internet: 1}"), "8:23: providers.here.local.internet|true or false"),
		refused("scalar for a list", base+"    zones: a\n", "17:12: pools.workers.zones|`[a, b]`"),
		refused("list for a mapping", base+"    labels: [a=b]\n", "17:13: pools.workers.labels|`{tier: web}`"),
		refused("mapping for a taint", base+"    taints: [{key: a}]\n", "17:14: pools.workers.taints[0]|batch=true:NoSchedule"),
		refused("null item", base+"    taints: [~]\n", "17:14: pools.workers.taints[0]|found nothing"),
		refused("no space after a colon", edit("version: 1", "version:1"), "5:3: kubernetes|space after"),
		refused("not a mapping", "- a\n", "1:1|expected a mapping, found a list"),
		refused("placeholder", edit("demo", "{{ name }}"), "3:8: name|placeholder"),
		refused("duplicate field", base+"    count: 999\n", "17:5: pools.workers.count|first at line 16, column 5"),
		refused("duplicate pool", edit("workers:", "control:"), "14:3: pools.control|first at line 10, column 3"),
		refused("duplicate under x-", base+"x-a: {b: 1, 'b': 2}\n", "17:13: x-a.b|first at line 17, column 7"),
		refused("two merge keys", base+"    <<: {}\n    <<: {}\n", "18:5: pools.workers.<<|one list"),
		refused("merge of a scalar", edit("count: 2", "<<: defaults"), "16:9: pools.workers|merges mappings"),
	)
}

func TestAllProblemsComeAtOnceInOrder(t *testing.T) {
	problems := problemsOf(t, edit("demo", "Demo", "1.34.3", "1.30", "count: 1", "count: 2", "here\n    count: 2", "hree\n    count: x")+"netwrk:\n")
	const want = `c.yaml:3:7: name: "Demo" is not a valid cluster name; use lower-case letters, digits and hyphens, as in "demo"
c.yaml:5:12: kubernetes.version: Kubernetes 1.30 is not among the versions that Atoll can run; use 1.32, 1.33 or 1.34
c.yaml:13:12: pools.control.count: the cluster would have 2 control-plane machines; make it 1, 3 or 5 in all, the sizes that suit etcd's quorum
c.yaml:15:15: pools.workers.provider: unknown provider "hree"; did you mean "here"?
c.yaml:16:12: pools.workers.count: "x" is not a whole number in plain digits; write a number from 0 to 10000
c.yaml:17:1: netwrk: unknown field "netwrk"; did you mean "network"?`
	if d := cmp.Diff(want, problems.Error()); d != "" {
		t.Error(d)
	}
	const wantJSON = `{"file":"c.yaml","line":17,"column":1,"path":"netwrk","cause":"unknown field \"netwrk\"","remedy":"did you mean \"network\"?"}`
	if got, err := json.Marshal(problems[len(problems)-1]); err != nil || string(got) != wantJSON {
		t.Errorf("got %s, %v", got, err)
	}
}

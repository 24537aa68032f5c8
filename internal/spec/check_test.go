package spec_test

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/atoll-project/atoll/internal/spec"
)

func withNetwork(fields string) string { return base + "network: {" + fields + "}\n" }

// atTheLimits holds valid specs that one more step would make invalid. The schema's test reads them too.
func atTheLimits() map[string]string {
	return map[string]string{
		"empty worker pool":     edit("count: 2", "count: 0"),
		"no worker pool":        edit("  workers:\n    provider: here\n    count: 2\n", ""),
		"split control plane":   base + "    role: control-plane\n",
		"five control planes":   edit("count: 1", "count: 5"),
		"full site":             edit("count: 2", "count: 229"),
		"two full sites":        edit("pools:", "  there: {local: {}}\npools:", "count: 2", "count: 229") + "  more: {provider: there, count: 230}\n",
		"full mesh":             edit("count: 2", "count: 3") + "network: {mesh: 10.0.0.0/29}\n",
		"full pod range":        edit("count: 2", "count: 5") + "network: {pods: 10.0.0.0/21}\n",
		"widest services":       withNetwork("services: 10.96.0.0/12"),
		"narrowest services":    withNetwork("services: 10.96.0.0/28"),
		"lowest MTU":            edit("local: {}", "local: {mtu: 1360}"),
		"highest MTU":           edit("local: {}", "local: {mtu: 9000}"),
		"longest machine name":  edit("demo", strings.Repeat("n", 49)),
		"unknown patch":         edit("1.34.3", "1.32.99"),
		"mirrors":               edit("local: {}", `local: {packageMirror: "http://[::1]:3142/debian/"}`) + "downloads: {mirror: https://mirror.example}\n",
		"one key, two effects":  base + "    taints: [a=1:NoSchedule, a=:NoExecute, example.com/b:PreferNoSchedule]\n",
		"day two":               dayTwo(),
		"labels that are yours": base + "    labels: {node-role.kubernetes.io/worker: '', atoll: a, atoll.example/b: c}\n",
	}
}

func TestLimitsAreInclusive(t *testing.T) {
	for name, text := range atTheLimits() {
		t.Run(name, func(t *testing.T) { checkRoundTrip(t, mustParse(t, text)) })
	}
}

func TestNetworkChecks(t *testing.T) {
	pods := func(text, words string) refusal {
		return refused(text, withNetwork("pods: "+text), "17:17: network.pods|"+words)
	}
	runRefusals(t,
		pods("10.0.0.0", "not an address range"), pods("010.0.0.0/8", "not an address range"),
		pods("10.1.2.3/16", "write 10.1.0.0/16"), pods("fd00::/48", "IPv4"), pods("'::ffff:10.0.0.0/112'", "IPv4"),
		pods("127.0.0.0/16", "loopback"), pods("169.0.0.0/8", "link-local"), pods("239.0.0.0/16", "multicast"), pods("0.0.0.0/0", "unspecified"),
		pods("10.96.0.0/14", "overlaps network.services (10.96.0.0/16 by default)"),
		pods("10.0.0.0/25", "larger than the whole"),
		pods("10.0.0.0/22", "room for 4 machines with a /24 each, but the pools need 5 (3, and 2 more"),
		refused("both given", withNetwork("services: 10.1.0.0/16, mesh: 10.1.1.0/24"), "17:40: network.mesh|overlaps network.services (10.1.0.0/16)"),
		refused("no overlap with a failed range", withNetwork("pod: 10.1.0.0/16, mesh: 10.128.0.0/24"), `17:11: network.pod|"pods"?`),
		refused("prefix length", withNetwork("podPrefixLength: 14"), "17:28: network.podPrefixLength|room for 2 machines"),
		refused("wide services", withNetwork("services: 10.96.0.0/11"), "17:21: network.services|larger than Kubernetes accepts"),
		refused("narrow services", withNetwork("services: 10.96.0.0/29"), "17:21: network.services|DNS address"),
		refused("mesh with surge", edit("count: 2", "count: 4")+"network: {mesh: 10.0.0.0/29}\n", "17:17: network.mesh|room for 6 machines, but the pools need 7"),
		refused("one address", withNetwork("mesh: 10.0.0.0/32"), "17:17: network.mesh|room for 0 machines"),
		refused("domain", withNetwork("domain: cluster.local."), "17:19: network.domain|no dot at the end"),
	)
}

func TestPoolChecks(t *testing.T) {
	taint := func(text, words string) refusal {
		return refused(text, base+"    taints: ['"+text+"']\n", "17:14: pools.workers.taints[0]|"+words)
	}
	cases := []refusal{
		refused("no control plane", edit("    role: control-plane\n", ""), "9:1: pools|no pool runs the control plane"),
		refused("zero control planes", edit("count: 1", "count: 0"), "13:12: pools.control.count|0 control-plane machines"),
		refused("even total", edit("count: 2", "count: 3")+"    role: control-plane\n", `16:12: pools.workers.count|1 in "control" and 3 in "workers"`),
		refused("seven", edit("count: 1", "count: 7"), "13:12: pools.control.count|1, 3 or 5"),
		refused("reference", edit("provider: here", "provider: local"), `11:15: pools.control.provider|use "here"`),
		refused("pool name", edit("workers:", "my_pool:"), `14:3: pools.my_pool|"my-pool"`),
		refused("machine name", edit("workers:", strings.Repeat("p", 53)+":"), "14:3: pools."+strings.Repeat("p", 53)+"|by 1 character"),
		refused("cluster name, once", edit("demo", strings.Repeat("n", 56)), "3:7: name|leaves no room"),
		refused("size", base+"    size: Large\n", `17:11: pools.workers.size|did you mean "large"?`),
		refused("empty size", base+"    size: ''\n", `17:11: pools.workers.size|"unlimited"`),
		refused("image", base+"    image: ubuntu-24.04\n", `17:12: pools.workers.image|"debian-13-minimal"`),
		refused("zones", base+"    zones: [a, b c, a]\n", "17:16: pools.workers.zones[1]|not a valid zone", "17:21: pools.workers.zones[2]|first at line 17, column 13"),
		refused("no zones", base+"    zones: []\n", "17:12: pools.workers.zones|empty"),
		refused("label", base+"    labels: {a/b/c: x y}\n", `17:14: pools.workers.labels["a/b/c"]|label key`, `17:21: pools.workers.labels["a/b/c"]|label value`),
		refused("long label", base+"    labels: {a: "+strings.Repeat("v", 64)+"}\n", "17:17: pools.workers.labels.a|at most 63"),
		taint("a=b", "no effect"), taint("a:noschedule", `did you mean "NoSchedule"?`), taint("=b:NoExecute", "taint key"), taint("a=b=c:NoExecute", "taint value"),
		refused("duplicate taint", base+"    taints: [a=1:NoSchedule, a=2:NoSchedule]\n", "17:30: pools.workers.taints[1]|first at line 17, column 14"),
	}
	for _, key := range strings.Fields(`atoll/pool kubernetes.io/hostname kubernetes.io/os kubernetes.io/arch topology.kubernetes.io/zone
		topology.kubernetes.io/region node.kubernetes.io/instance-type node-role.kubernetes.io/control-plane`) {
		cases = append(cases, refused(key, base+"    labels: {"+key+": x}\n", fmt.Sprintf("17:14: pools.workers.labels[%q]|belongs to", key)))
	}
	runRefusals(t, cases...)
}

func TestProviderChecks(t *testing.T) {
	mirror := func(text, words string) refusal {
		return refused(text, edit("local: {}", "local: {packageMirror: '"+text+"'}"), "8:28: providers.here.local.packageMirror|"+words)
	}
	runRefusals(t,
		refused("no cloud", edit("    local: {}\n", ""), "7:3: providers.here|names 0 clouds"),
		refused("name", strings.ReplaceAll(base, "here", "Here"), "7:3: providers.Here|provider name"),
		refused("low MTU", edit("local: {}", "local: {mtu: 1359}"), "8:18: providers.here.local.mtu|from 1360 to 9000"),
		refused("high MTU", edit("local: {}", "local: {mtu: 9001}"), "8:18: providers.here.local.mtu|too high"),
		refused("crowded site", edit("count: 2", "count: 230"), "16:12: pools.workers.count|231 machines"),
		mirror("ftp://mirror.example", "http or https"), mirror("http://", "http or https"), mirror("http://mirror.example/a b", "http or https"),
		mirror("http://mirror.example/$(a)", "http or https"), mirror("http://mirror.example:70000", "http or https"),
		refused("unused mirror", base+"downloads: {source: packages, mirror: https://mirror.example}\n", "17:39: downloads.mirror|only upstream"),
		refused("source", base+"downloads: {source: package}\n", `17:21: downloads.source|"packages"?`),
	)
}

func TestPasswordInURLIsRefusedAndNotShown(t *testing.T) {
	message := problemsOf(t, base+"downloads: {mirror: 'https://me:hunter2@mirror.example'}\n").Error()
	if !strings.Contains(message, "password") || strings.Contains(message, "hunter2") {
		t.Error(message)
	}
}

func TestVersions(t *testing.T) {
	version := func(text, words string) refusal {
		return refused(text, edit("1.34.3", text), "5:12: kubernetes.version|"+words)
	}
	runRefusals(t,
		version("1.30", "Kubernetes 1.30 is not"), version("1.340", "Kubernetes 1.340 is not"), version("1.31.9", "use 1.32, 1.33 or 1.34"),
		version("1.35.0", "Kubernetes 1.35 is not"), version("2.34.0", "Kubernetes 2.34 is not"), version("latest", "not a Kubernetes version"),
		version("1.34.3-rc.1", "not a Kubernetes version"), version("1.34.03", "not a Kubernetes version"), version("1", "not a Kubernetes version"),
	)
	for minor, want := range map[string]string{"1.32": "1.32.3", "v1.33": "1.33.4", "1.33.0": "1.33.0"} {
		if got := mustParse(t, edit("1.34.3", minor)).Kubernetes.Version.String(); got != want {
			t.Errorf("%s is %s, want %s", minor, got, want)
		}
	}
	ascending := []spec.Version{{}, {1, 9, 20}, {1, 33, 4}, {1, 33, 10}, {2, 0, 0}}
	for i, v := range ascending {
		if v.Compare(v) != 0 || i > 0 && (v.Compare(ascending[i-1]) != 1 || ascending[i-1].Compare(v) != -1) {
			t.Errorf("%s is out of order", v)
		}
		// Stored data may hold versions that a spec may not.
		var back spec.Version
		if data, err := json.Marshal(v); err != nil || json.Unmarshal(data, &back) != nil || back != v {
			t.Errorf("%s came back as %s", v, back)
		}
	}
}

func TestAddresses(t *testing.T) {
	n := mustParse(t, base).Network
	got := fmt.Sprint(n.Capacity(), n.MeshAddress(0), n.MeshAddress(255), n.PodRange(0), n.PodRange(2047), n.APIServiceIP(), n.DNSServiceIP())
	if want := "2048 10.250.0.1 10.250.1.0 10.128.0.0/24 10.135.255.0/24 10.96.0.1 10.96.0.10"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	n.Mesh = netip.MustParsePrefix("10.0.0.8/29")
	if n.Capacity() != 6 || n.MeshAddress(5).String() != "10.0.0.14" {
		t.Errorf("a /29 has %d slots, up to %s", n.Capacity(), n.MeshAddress(5))
	}
	if n.MeshAddress(6).IsValid() || n.MeshAddress(-1).IsValid() || n.PodRange(2048).IsValid() || n.PodRange(-1).IsValid() {
		t.Error("a slot outside the range has an address")
	}
	if zero := (spec.Network{}); zero.Capacity() != 0 || zero.DNSServiceIP().IsValid() {
		t.Error("the zero Network has addresses")
	}
	if name := spec.MachineName("demo", "web", 12); name != "demo-web-12" {
		t.Error(name)
	}
}

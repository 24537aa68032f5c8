//go:build linux

package cgroup

import (
	"slices"
	"testing"
)

func TestChildLeavesTheSessionButKeepsV1Limits(t *testing.T) {
	const session = "/user.slice/session-1.scope"
	for name, test := range map[string]struct {
		own    string
		want   Set
		onlyV2 bool
	}{
		"v2":                 {"0::" + session + "\n", Set{{"", "/m"}}, true},
		"v2 with a stray v1": {"1:net_cls:/\n0::" + session + "\n", Set{{"", "/m"}}, true},
		"v1":                 {"2:cpu,cpuacct:/a:b\n1:name=systemd:" + session + "\n", Set{{"cpu,cpuacct", "/a:b/m"}, {"name=systemd", "/m"}}, false},
		"hybrid":             {"1:memory:" + session + "\n0::" + session + "\n", Set{{"memory", session + "/m"}, {"", "/m"}}, false},
	} {
		own, err := parseSet(test.own)
		if got := own.Child("m"); err != nil || !slices.Equal(got, test.want) || got.OnlyV2() != test.onlyV2 {
			t.Errorf("%s: got %v (only v2: %t), %v; want %v", name, got, got.OnlyV2(), err, test.want)
		}
	}
}

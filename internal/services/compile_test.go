package services

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

const cluster = `{apiVersion: atoll/v1, kind: Cluster, name: c, kubernetes: {version: "1.34"},
  providers: {rma: {cloudscale: {token: {env: T}, region: rma}}, lpg: {cloudscale: {token: {env: T}, region: lpg}}, os: {openstack: {}}},
  pools: {control: {provider: rma, role: control-plane, count: 1}, web: {provider: lpg, count: 1}, far: {provider: os, count: 1, size: s, image: i}},
  addresses: {www: {provider: lpg, ip: 192.0.2.1}},
  balancers: {www: {pools: [web], addresses: [www], names: {www.shop.example: {}}, listeners: {api: {port: 443, to: api}}}},
  dns: {shop.example: {provider: os}},
  services: {default: rma, classes: {rma: {provider: rma}, os: {provider: os}, edge: {balancer: www}}}}`

func input(t *testing.T) Input {
	t.Helper()
	c, err := spec.Parse("spec", []byte(cluster))
	if err != nil {
		t.Fatal(err)
	}
	site := Site{SubnetID: "ours", Catalog: world.Catalog{Tuning: world.Tuning{EveryS: 2}}}
	node := func(name, label string) *corev1.Node {
		return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{label: "true"}}}
	}
	return Input{Cluster: c, Sites: map[string]Site{"rma": site, "lpg": site, "os": site}, Nodes: []*corev1.Node{node("a", "front"), node("b", "back"), node("c", corev1.LabelNodeExcludeBalancers)}}
}

// service takes its annotations as keys and values in turn.
func service(name, class string, annotations ...string) *corev1.Service {
	s := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name, UID: "1", Annotations: map[string]string{}},
		Spec:       corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer, LoadBalancerClass: &class, Ports: []corev1.ServicePort{{Port: 80, NodePort: 30080}}},
	}
	for i := 0; i < len(annotations); i += 2 {
		s.Annotations[annotations[i]] = annotations[i+1]
	}
	return s
}

func show(r Result) string {
	text, _ := json.Marshal(r.Exposure)
	return fmt.Sprintf("%s hostname=%s mode=%s", text, r.Hostname, r.Mode)
}

// annotation has a value that is honoured, with what shows that, and one that is not.
type annotation struct{ name, good, shows, bad string }

func checkAnnotations(t *testing.T, class, prefix string, beside []string, all []annotation) {
	in := input(t)
	compile := func(name, value string) Result {
		return Compile(in, []*corev1.Service{service("web", class, append(beside[:len(beside):len(beside)], prefix+name, value)...)})[0]
	}
	for _, a := range all {
		if r := compile(a.name, a.good); len(r.Warnings) > 0 || r.Exposure == nil || !strings.Contains(show(r), a.shows) {
			t.Errorf("%s: %s gives %s %v; want %s", a.name, a.good, show(r), r.Warnings, a.shows)
		}
		if r := compile(a.name, a.bad); a.bad != "" && len(r.Warnings) == 0 {
			t.Errorf("%s: %s gives no warning", a.name, a.bad)
		}
	}
}

func TestAllOfCloudscalesAnnotations(t *testing.T) {
	checkAnnotations(t, "atoll/rma", cloudscalePrefix, []string{cloudscalePrefix + "health-monitor-type", "http"}, []annotation{
		{"uuid", "0f1e", `"adopted":"0f1e"`, ""},
		{"config-version", "1", "", "2"},
		{"name", "front", `"title":"front"`, ""},
		{"flavor", "lb-standard", "", "lb-huge"},
		{"zone", "lpg1", `"provider":"lpg"`, "xyz1"},
		{"vip-addresses", `[{"subnet": "ours", "address": "172.18.0.9"}]`, `"private":true,"custom":{"inside":"172.18.0.9"}`, `[{"subnet": "theirs"}]`},
		{"floating-ips", `["192.0.2.7/32", "2001:db8::7/128"]`, `"floating":["192.0.2.7","2001:db8::7"]`, `["192.0.2.1/32"]`},
		{"pool-algorithm", "least_connections", "least-connections", "random"},
		{"pool-protocol", "proxyv2", `"proxyProtocol":"v2"`, "http"},
		{"force-hostname", "shop.example", "hostname=shop.example", ""},
		{"ip-mode", "VIP", "mode=VIP", "direct"},
		{"health-monitor-delay-s", "7", `"everyS":7`, "0"},
		{"health-monitor-timeout-s", "3", `"timeoutS":3`, "3s"},
		{"health-monitor-up-threshold", "4", `"rise":4`, "11"},
		{"health-monitor-down-threshold", "5", `"fall":5`, "-1"},
		{"health-monitor-type", "ping", `"protocol":"ping"`, "smoke"},
		{"health-monitor-http", `{"expected_codes": ["200", "204"], "method": "HEAD"}`, `"method":"HEAD","codes":"200,204"`, "{"},
		{"listener-protocol", "tcp", "", "http"},
		{"listener-allowed-cidrs", `["203.0.113.9/24"]`, `"allow":["203.0.113.0/24"]`, `["office"]`},
		{"listener-allowed-subnets", `["ours"]`, "", `["theirs"]`},
		{"timeout-client-data-ms", "90000", `"idleTimeout":"1m30s"`, "long"},
		{"timeout-member-connect-ms", "900", `"connectMS":900`, "0"},
		{"timeout-member-data-ms", "90000", `"idleTimeout":"1m30s"`, "0"},
		{"node-selector", "front=true", `["b","c"]`, "a b"},
	})
}

func TestOpenStacksAnnotations(t *testing.T) {
	checkAnnotations(t, "atoll/os", openStackPrefix, nil, []annotation{
		{"load-balancer-id", "0f1e", `"adopted":"0f1e"`, ""},
		{"keep-floatingip", "true", `"keep":true`, "yes"},
		{"lb-method", "SOURCE_IP", "source-ip", "RANDOM"},
		{"proxy-protocol", "true", `"proxyProtocol":"v1"`, "v3"},
		{"connection-limit", "50", `"maxConnections":50`, "-2"},
		{"health-monitor-max-retries-down", "5", `"fall":5`, "0"},
		{"hostname", "shop.example", "hostname=shop.example", ""},
		{"subnet-id", "ours", "", "theirs"},
		{"x-forwarded-for", "false", "", "true"},
	})
}

func TestAtollsAnnotations(t *testing.T) {
	checkAnnotations(t, "atoll/edge", classPrefix, nil, []annotation{
		{"dns-names", "A.shop.example., b.shop.example", `["a.shop.example","b.shop.example"]`, "www.shop.example"},
		{"dns-names", "*.shop.example", "*.shop.example", "other.example"},
		{"idle-timeout", "1h", `"idleTimeout":"1h"`, "25d"},
		{"algorithm", "source-ip", "source-ip", "x\n  server evil 192.0.2.9"},
	})
}

func TestABadEditNeverLetsMoreClientsIn(t *testing.T) {
	in, s := input(t), service("web", "atoll/rma", cloudscalePrefix+"listener-allowed-cidrs", `["203.0.113.0/24"]`)
	good := Compile(in, []*corev1.Service{s})
	s.Annotations[cloudscalePrefix+"listener-allowed-cidrs"] = "203.0.113.0/24"
	if r := Compile(in, []*corev1.Service{s})[0]; r.Exposure != nil {
		t.Errorf("a new Service gets %s", show(r))
	}
	in.Previous = Exposures(good)
	if r := Compile(in, []*corev1.Service{s})[0]; show(r) != show(good[0]) || len(r.Warnings) == 0 {
		t.Errorf("%s has become %s, with %v", show(good[0]), show(r), r.Warnings)
	}
}

func TestAPortGoesToItsHolderOrElseTheOlder(t *testing.T) {
	in, older, younger := input(t), service("z", "atoll/edge"), service("a", "atoll/edge")
	younger.CreationTimestamp = metav1.NewTime(time.Unix(1, 0))
	for _, loser := range []*corev1.Service{younger, older} {
		for _, r := range Compile(in, []*corev1.Service{younger, older}) {
			if lost := r.Service == loser; (r.Exposure == nil) != lost || (len(r.Warnings) > 0) != lost {
				t.Errorf("%s should lose, and %s has %s %v", loser.Name, r.Service.Name, show(r), r.Warnings)
			}
		}
		in.Previous = Exposures(Compile(in, []*corev1.Service{younger}))
	}
	older.Spec.Ports[0].Port = 443
	if r := Compile(in, []*corev1.Service{older})[0]; r.Exposure != nil {
		t.Errorf("a Service has taken the spec's port: %s", show(r))
	}
}

func TestAServiceOfAnotherClassIsOnlyLetGo(t *testing.T) {
	s := service("web", "metallb")
	if results := Compile(input(t), []*corev1.Service{s}); len(results) > 0 {
		t.Errorf("it gets %+v", results)
	}
	s.Finalizers = []string{finalizer}
	if r := Compile(input(t), []*corev1.Service{s})[0]; !r.Leaving || r.Exposure != nil {
		t.Errorf("with Atoll's finalizer it gets %+v", r)
	}
}

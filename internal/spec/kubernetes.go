package spec

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"time"
)

// Kubernetes says which Kubernetes the cluster runs, and how.
type Kubernetes struct {
	Version             Version  `json:"version" required:"true" doc:"A release such as 1.34.3, or a minor version such as 1.34 for the newest patch release that Atoll knows."`
	API                 API      `json:"api,omitzero" doc:"How the Kubernetes API is reached."`
	Flags               Flags    `json:"flags,omitzero" doc:"Further flags for each program, without their dashes. A list repeats the flag."`
	CertificateLifetime Duration `json:"certificateLifetime" default:"365d" doc:"How long the machines' certificates last. Apply renews them once two thirds have passed."`
}

// API says how the Kubernetes API is reached.
type API struct {
	Balancer string   `json:"balancer,omitempty" example:"api" doc:"The balancer that kubeconfigs point at. Left out, they point at a control-plane machine."`
	Names    []string `json:"names,omitempty" example:"[api.shop.example]" doc:"Further DNS names and addresses for the API's certificate."`
}

// Flags holds further flags for each program.
type Flags struct {
	APIServer         FlagSet `json:"apiserver,omitempty" example:"{audit-log-maxage: 30}" doc:"Flags of kube-apiserver."`
	ControllerManager FlagSet `json:"controllerManager,omitempty" example:"{v: 2}" doc:"Flags of kube-controller-manager."`
	Scheduler         FlagSet `json:"scheduler,omitempty" example:"{v: 2}" doc:"Flags of kube-scheduler."`
	Kubelet           FlagSet `json:"kubelet,omitempty" example:"{max-pods: 60}" doc:"Flags of the kubelet."`
	Etcd              FlagSet `json:"etcd,omitempty" example:"{heartbeat-interval: 250}" doc:"Flags of etcd."`
}

// FlagSet maps a flag's name to its values.
type FlagSet map[string]FlagValues

// FlagValues is written as one value or as a list.
type FlagValues []string

// Arguments lists the flags in order, each as --name=value.
func (s FlagSet) Arguments() []string {
	var arguments []string
	for _, name := range sortedKeys(s) {
		for _, value := range s[name] {
			arguments = append(arguments, "--"+name+"="+value)
		}
	}
	return arguments
}

const shortestCertificate = time.Minute

var flagSyntax = regexp.MustCompile(`^[a-z0-9][-a-z0-9_.]*$`)

func checkKubernetes(r *report, c *Cluster, root *place) {
	k, at := c.Kubernetes, root.at("kubernetes")
	if lifetime := k.CertificateLifetime.Duration; lifetime < shortestCertificate || lifetime > 3650*day {
		r.refuse(at.at("certificateLifetime"), &fault{"the lifetime is out of range", "use 1m to 3650d"})
	}
	for i, name := range k.API.Names {
		if address, err := netip.ParseAddr(name); (err != nil || address.Zone() != "") && !isDomain(strings.TrimPrefix(name, "*.")) {
			r.refuse(at.at("api", "names").item(i), &fault{quote(name) + " is neither a DNS name nor an address", "write it in lower case, with no scheme or port"})
		}
	}
	// These tie a program to the cluster's addresses, keys and data, so another value would cut it off.
	serving := []string{"kubeconfig", "secure-port", "bind-address", "tls-cert-file", "tls-private-key-file", "client-ca-file"}
	flags := at.at("flags")
	checkFlags(r, k.Flags.APIServer, flags.at("apiserver"), append([]string{
		"advertise-address", "service-cluster-ip-range", "authorization-mode", "anonymous-auth", "encryption-provider-config",
		"etcd-servers", "etcd-cafile", "etcd-certfile", "etcd-keyfile", "etcd-prefix", "service-account-signing-key-file",
	}, serving...))
	checkFlags(r, k.Flags.ControllerManager, flags.at("controllerManager"), append([]string{"allocate-node-cidrs", "root-ca-file", "service-account-private-key-file"}, serving...))
	checkFlags(r, k.Flags.Scheduler, flags.at("scheduler"), serving)
	checkFlags(r, k.Flags.Kubelet, flags.at("kubelet"), append([]string{"config", "hostname-override", "node-ip", "provider-id", "register-with-taints", "healthz-port"}, serving...))
	checkFlags(r, k.Flags.Etcd, flags.at("etcd"), []string{
		"name", "data-dir", "wal-dir", "config-file", "force-new-cluster", "initial-cluster", "initial-cluster-state", "initial-cluster-token",
		"initial-advertise-peer-urls", "listen-peer-urls", "advertise-client-urls", "listen-client-urls",
	})
}

func checkFlags(r *report, flags FlagSet, at *place, owned []string) {
	for _, name := range sortedKeys(flags) {
		switch flag := at.at(name); {
		case r.full():
			return
		case !flagSyntax.MatchString(name):
			r.add(flag.key, flag, &fault{quote(name) + " is not a flag's name", "write it in lower case, without the leading dashes"})
		case slices.Contains(owned, strings.ReplaceAll(name, "_", "-")):
			r.add(flag.key, flag, &fault{"the flag " + quote(name) + " belongs to Atoll", "remove it"})
		case len(flags[name]) == 0 || slices.ContainsFunc(flags[name], func(v string) bool { return strings.ContainsRune(v, 0) }):
			r.refuse(flag, &fault{"the flag has no value that a program can take", "give it one, such as true, or remove it"})
		}
	}
}

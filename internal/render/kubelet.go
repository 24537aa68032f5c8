package render

import (
	"fmt"
	"net/netip"
	"strings"

	"github.com/atoll-project/atoll/internal/nodedoc"
	"github.com/atoll-project/atoll/internal/pki"
	"github.com/atoll-project/atoll/internal/world"
)

const kubeletPort = 10250

const kubeconfigText = `apiVersion: v1
kind: Config
current-context: local
clusters:
- name: local
  cluster: {server: %q, certificate-authority: %q}
users:
- name: local
  user: {client-certificate: %[3]q, client-key: %[3]q}
contexts:
- name: local
  context: {cluster: local, user: local}
`

// kubeconfig returns the file's path, and every file that its user reads.
func (b *builder) kubeconfig(name string, port uint16, client pki.Profile) (path string, reads []string) {
	ca, cert := b.authority(KubernetesCA), b.certificate(name+"-client", KubernetesCA, client)
	path = b.text(kubernetesDir+"/"+name+".conf", fmt.Sprintf(kubeconfigText, httpsURL(loopback(), port), ca, cert))
	return path, []string{path, ca, cert}
}

const kubeletConfig = `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
providerID: %q
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupDriver: systemd
clusterDNS: [%q]
clusterDomain: %q
resolvConf: %q
authentication:
  anonymous: {enabled: false}
  webhook: {enabled: true}
  x509: {clientCAFile: %q}
authorization: {mode: Webhook}
tlsCertFile: %q
tlsPrivateKeyFile: %q
readOnlyPort: 0
registerWithTaints: [{key: %q, effect: NoSchedule}]
maxPods: %d
# Pods get no swap either way, and the machine's own may stay on.
failSwapOn: false
kubeReserved: {%s}
`

const sharedDiskConfig = `# The disk is the host's: evicting pods or images would not free it.
evictionHard: {memory.available: 100Mi}
imageGCHighThresholdPercent: 100
`

func (b *builder) kubelet() {
	network := b.c.Network
	kubeconfig, reads := b.kubeconfig("kubelet", nodedoc.ProxyPort,
		pki.Profile{CommonName: "system:node:" + b.m.Name, Groups: []string{"system:nodes"}, Client: true})
	serving := b.certificate("kubelet-serving", KubernetesCA,
		pki.Profile{CommonName: b.m.Name, DNSNames: []string{b.m.Name}, Addresses: []netip.Addr{b.meshAddress()}, Server: true})
	// etcd and the API server run outside any pod, so their share is reserved too.
	reserved := "cpu: 100m, memory: 256Mi"
	if b.controlPlane() {
		reserved = "cpu: 400m, memory: 1Gi"
	}
	// A pod range loses its network, gateway and broadcast addresses.
	maxPods := min(110, 1<<min(32-network.PodPrefixLength, 8)-3)
	config := fmt.Sprintf(kubeletConfig, b.m.Server.ProviderID, network.DNSServiceIP(), network.Domain, b.m.Host.ResolvConf,
		nodedoc.CAPath, serving, serving, world.JoiningTaint, maxPods, reserved)
	if b.m.Host.SharedKernel {
		config += sharedDiskConfig
	}
	b.Document.Ports = append(b.Document.Ports, kubeletPort)
	b.service(service{
		guarded:     true,
		name:        nodedoc.KubeletUnit,
		flags:       b.c.Kubernetes.Flags.Kubelet,
		health:      "http://127.0.0.1:10248/healthz",
		description: "Kubernetes kubelet",
		after:       []string{nodedoc.MeshUnit, nodedoc.ContainerdUnit},
		awaitAPI:    nodedoc.ProxyPort,
		command: []string{
			b.program("kubelet"),
			"--config=" + b.text(kubernetesDir+"/kubelet.yaml", config),
			"--kubeconfig=" + kubeconfig,
			"--hostname-override=" + b.m.Name,
			// This leaves the Node's addresses to Atoll, which knows the public one.
			"--cloud-provider=external",
			"--node-ip=" + b.meshAddress().String(),
		},
		reads: append(reads, serving),
	})
}

const kubeProxyConfig = `apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
mode: nftables
hostnameOverride: %q
bindAddress: %q
clusterCIDR: %q
clientConnection: {kubeconfig: %q}
nodePortAddresses: %s
`

func (b *builder) kubeProxy() {
	network := b.c.Network
	kubeconfig, reads := b.kubeconfig("kube-proxy", nodedoc.ProxyPort, pki.Profile{CommonName: "system:kube-proxy", Client: true})
	// A cloud's balancer comes to the private address, where the firewall lets in nobody else.
	ranges := []netip.Prefix{network.Mesh}
	if private := b.m.Server.PrivateAddress; private.Is4() {
		ranges = append(ranges, netip.PrefixFrom(private, 32))
	}
	config := fmt.Sprintf(kubeProxyConfig, b.m.Name, b.meshAddress(), network.Pods, kubeconfig, strings.Join(strings.Fields(toJSON(ranges)), " "))
	if b.m.Host.SharedKernel {
		config += "# The size of the connection table is the host's to set.\nconntrack: {maxPerCore: 0}\n"
	}
	b.service(service{
		guarded:     true,
		name:        "kube-proxy",
		health:      "http://127.0.0.1:10249/healthz",
		description: "Kubernetes Service proxy",
		after:       []string{nodedoc.MeshUnit},
		awaitAPI:    nodedoc.ProxyPort,
		command:     []string{b.program("kube-proxy"), "--config=" + b.text(kubernetesDir+"/kube-proxy.yaml", config)},
		reads:       reads,
	})
}

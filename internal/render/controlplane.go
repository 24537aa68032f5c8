package render

import (
	"encoding/base64"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/atoll-project/atoll/internal/nodedoc"
	"github.com/atoll-project/atoll/internal/pki"
	"github.com/atoll-project/atoll/internal/spec"
)

const (
	apiServerUnit  = "kube-apiserver"
	frontProxyUser = "front-proxy-client"
	// kubeletClientUser is the API server as kubelets see it; the access add-on gives it its rights.
	kubeletClientUser = "kube-apiserver-kubelet-client"
)

// EtcdPeerURL is where the etcd member in a slot meets the others.
func EtcdPeerURL(network spec.Network, slot int) string {
	return httpsURL(network.MeshAddress(slot), nodedoc.EtcdPeerPort)
}

// controlPlanePrograms stay on the machine even while their units do not.
func (b *builder) controlPlanePrograms() {
	for _, program := range b.release.ControlPlane {
		b.install(binDir, program)
	}
	b.install(binDir, b.release.Kubectl)
}

func (b *builder) etcd() {
	ca := b.authority(EtcdCA)
	cert := b.certificate("etcd", EtcdCA, pki.Profile{
		CommonName: b.m.Name, DNSNames: []string{"localhost"}, Addresses: []netip.Addr{loopback(), b.meshAddress()}, Server: true, Client: true,
	})
	var peers []string
	for _, peer := range b.m.Entry.EtcdPeers {
		peers = append(peers, peer.Name+"="+EtcdPeerURL(b.c.Network, peer.Slot))
	}
	state := "new"
	if b.m.Entry.EtcdJoined {
		state = "existing"
	}
	peerURL, clientURL := EtcdPeerURL(b.c.Network, b.m.Entry.Slot), httpsURL(b.meshAddress(), nodedoc.EtcdPort)
	b.Document.Ports = append(b.Document.Ports, nodedoc.EtcdPort, nodedoc.EtcdPeerPort)
	b.service(service{
		guarded:     true,
		name:        nodedoc.EtcdUnit,
		flags:       b.c.Kubernetes.Flags.Etcd,
		description: "etcd",
		after:       []string{nodedoc.MeshUnit},
		command: []string{
			b.program("etcd"),
			"--name=" + b.m.Name,
			"--data-dir=" + nodedoc.EtcdDir,
			"--initial-cluster=" + strings.Join(peers, ","),
			"--initial-cluster-state=" + state,
			"--initial-cluster-token=" + b.c.Identity.ClusterID,
			"--initial-advertise-peer-urls=" + peerURL,
			"--listen-peer-urls=" + peerURL,
			"--advertise-client-urls=" + clientURL,
			"--listen-client-urls=" + httpsURL(loopback(), nodedoc.EtcdPort) + "," + clientURL,
			"--client-cert-auth", "--trusted-ca-file=" + ca, "--cert-file=" + cert, "--key-file=" + cert,
			"--peer-client-cert-auth", "--peer-trusted-ca-file=" + ca, "--peer-cert-file=" + cert, "--peer-key-file=" + cert,
			"--feature-gates=InitialCorruptCheck=true",
			"--watch-progress-notify-interval=5s",
		},
		settings: []string{"Type=notify", "OOMScoreAdjust=-999", "LimitNOFILE=65536", "StateDirectory=etcd", "StateDirectoryMode=0700"},
	})
}

func (b *builder) apiServerProfile() pki.Profile {
	profile := pki.Profile{
		CommonName: "kube-apiserver",
		DNSNames: []string{
			"localhost", b.m.Name, "kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc." + b.c.Network.Domain,
		},
		Addresses: []netip.Addr{loopback(), b.c.Network.APIServiceIP(), b.meshAddress()},
		Server:    true,
	}
	for _, address := range []netip.Addr{b.m.Server.Address, b.m.Server.PrivateAddress} {
		if address.IsValid() && address != profile.Addresses[len(profile.Addresses)-1] {
			profile.Addresses = append(profile.Addresses, address)
		}
	}
	for _, name := range slices.Concat(b.c.Kubernetes.API.Names, b.c.EndpointNames) {
		if address, err := netip.ParseAddr(name); err == nil {
			profile.Addresses = append(profile.Addresses, address)
		} else {
			profile.DNSNames = append(profile.DNSNames, name)
		}
	}
	return profile
}

func (b *builder) apiServer() {
	ca := b.authority(KubernetesCA)
	serving := b.certificate("apiserver", KubernetesCA, b.apiServerProfile())
	toEtcd := b.certificate("apiserver-etcd-client", EtcdCA, pki.Profile{CommonName: "kube-apiserver-etcd-client", Client: true})
	toKubelet := b.certificate("apiserver-kubelet-client", KubernetesCA, pki.Profile{CommonName: kubeletClientUser, Client: true})
	toExtension := b.certificate("front-proxy-client", FrontProxyCA, pki.Profile{CommonName: frontProxyUser, Client: true})
	tokenKey := b.key("sa.key", ServiceAccountKey)
	b.Document.Ports = append(b.Document.Ports, nodedoc.APIPort)
	b.service(service{
		guarded:     true,
		name:        apiServerUnit,
		description: "Kubernetes API server",
		after:       []string{nodedoc.EtcdUnit},
		flags:       b.c.Kubernetes.Flags.APIServer,
		health:      httpsURL(loopback(), nodedoc.APIPort) + "/readyz",
		watches:     serving,
		command: []string{
			b.program("kube-apiserver"),
			"--advertise-address=" + b.meshAddress().String(),
			fmt.Sprint("--secure-port=", nodedoc.APIPort),
			"--service-cluster-ip-range=" + b.c.Network.Services.String(),
			"--tls-cert-file=" + serving, "--tls-private-key-file=" + serving, "--tls-min-version=VersionTLS12",
			"--client-ca-file=" + ca,
			"--authorization-mode=Node,RBAC",
			"--enable-admission-plugins=NodeRestriction",
			"--allow-privileged=true",
			"--profiling=false",
			"--etcd-servers=" + httpsURL(loopback(), nodedoc.EtcdPort),
			"--etcd-cafile=" + b.authority(EtcdCA), "--etcd-certfile=" + toEtcd, "--etcd-keyfile=" + toEtcd,
			"--encryption-provider-config=" + b.key("encryption.json", EncryptionKey),
			"--kubelet-certificate-authority=" + ca,
			"--kubelet-client-certificate=" + toKubelet, "--kubelet-client-key=" + toKubelet,
			"--kubelet-preferred-address-types=InternalIP",
			"--proxy-client-cert-file=" + toExtension, "--proxy-client-key-file=" + toExtension,
			"--requestheader-client-ca-file=" + b.authority(FrontProxyCA),
			"--requestheader-allowed-names=" + frontProxyUser,
			"--requestheader-username-headers=X-Remote-User",
			"--requestheader-group-headers=X-Remote-Group",
			"--requestheader-extra-headers-prefix=X-Remote-Extra-",
			"--service-account-issuer=https://kubernetes.default.svc." + b.c.Network.Domain,
			"--service-account-key-file=" + tokenKey, "--service-account-signing-key-file=" + tokenKey,
			// Open watches would otherwise hold a restart up for a minute.
			"--shutdown-send-retry-after=true",
			"--shutdown-watch-termination-grace-period=2s",
		},
		settings: []string{"OOMScoreAdjust=-998", "LimitNOFILE=65536"},
	})
}

func (b *builder) controllers() {
	ca := b.authority(KubernetesCA)
	b.controller("kube-controller-manager", "Kubernetes controller manager", 10257, b.c.Kubernetes.Flags.ControllerManager,
		"--use-service-account-credentials=true",
		"--service-account-private-key-file="+b.key("sa.key", ServiceAccountKey),
		"--root-ca-file="+ca,
		"--cluster-signing-cert-file="+ca,
		"--cluster-signing-key-file="+b.key("ca.key", KubernetesCAKey),
		// At the default rate, making each controller's service account delays the first pod by seconds.
		"--kube-api-qps=100", "--kube-api-burst=200",
		"--node-monitor-period=2s",
	)
	b.controller("kube-scheduler", "Kubernetes scheduler", 10259, b.c.Kubernetes.Flags.Scheduler)
}

// controller talks to its own machine's API server, which is never older than itself.
func (b *builder) controller(name, description string, port uint16, users spec.FlagSet, flags ...string) {
	kubeconfig, reads := b.kubeconfig(name, nodedoc.APIPort, pki.Profile{CommonName: "system:" + name, Client: true})
	serving := b.certificate(name+"-serving", KubernetesCA, pki.Profile{CommonName: name, Addresses: []netip.Addr{loopback()}, Server: true})
	b.service(service{
		guarded:     true,
		name:        name,
		description: description,
		after:       []string{apiServerUnit},
		awaitAPI:    nodedoc.APIPort,
		flags:       users,
		health:      httpsURL(loopback(), port) + "/healthz",
		command: append([]string{
			b.program(name),
			"--kubeconfig=" + kubeconfig, "--authentication-kubeconfig=" + kubeconfig, "--authorization-kubeconfig=" + kubeconfig,
			"--bind-address=127.0.0.1", "--tls-cert-file=" + serving, "--tls-private-key-file=" + serving,
			"--profiling=false",
		}, flags...),
		reads: reads,
	})
}

const encryptionConfig = `{
  "apiVersion": "apiserver.config.k8s.io/v1",
  "kind": "EncryptionConfiguration",
  "resources": [{"resources": ["secrets"], "providers": [{"secretbox": {"keys": [{"name": "epoch-%d", "secret": "%s"}]}}]}]
}
`

// EncryptionConfig is the file that makes the API server encrypt Secrets at rest.
func EncryptionConfig(epoch int, key []byte) string {
	return fmt.Sprintf(encryptionConfig, epoch, base64.StdEncoding.EncodeToString(key))
}

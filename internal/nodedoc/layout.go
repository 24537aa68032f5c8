package nodedoc

// Places on a machine that both the sender and the agent rely on.
const (
	AgentPath   = "/usr/local/bin/atoll-agent"
	CtrPath     = "/usr/local/bin/ctr"
	EtcdutlPath = "/usr/local/bin/etcdutl"
	EtcdDir     = "/var/lib/etcd"
	StateDir    = "/var/lib/atoll"
	// BlobDir holds programs and image archives under their SHA-256.
	BlobDir    = StateDir + "/blobs"
	RecordPath = StateDir + "/record.json"
	// ClaimPath is the marker on a static host.
	ClaimPath = StateDir + "/claim.json"
	MeshPath  = "/etc/atoll/mesh.json"
	// DocumentPath has the node document, with the blob of each file.
	DocumentPath = StateDir + "/document.json"
	// These are the controller's.
	ControllerPath = "/usr/local/bin/atoll"
	IdentityPath   = "/etc/atoll/identity.json"
	SecretDir      = "/etc/atoll/secrets"
	// HaltPath exists from a destroy until an apply. YieldPath is touched by each operator who asks for the lock.
	HaltPath  = StateDir + "/controller.halted"
	YieldPath = "/run/atoll/operator.waiting"
	LockPath  = "/run/atoll/write.lock"
	// CAPath is the Kubernetes CA's certificate.
	CAPath = "/etc/kubernetes/pki/ca.crt"
)

// Units that the agent itself refers to.
const (
	AgentUnit      = "atoll-agent"
	ControllerUnit = "atoll-controller"
	MeshUnit       = "atoll-mesh"
	ContainerdUnit = "containerd"
	KubeletUnit    = "kubelet"
	EtcdUnit       = "etcd"
)

// MeshLink is the WireGuard interface.
const MeshLink = "atoll0"

// Ports of a machine.
const (
	MeshPort = 51871
	// RosterPort is privileged, so that no ordinary process can pose as the roster's source.
	RosterPort = 871
	// PulsePort is open on the mesh while HAProxy runs.
	PulsePort = 872
	// MetricsPort is the controller's.
	MetricsPort = 6491
	APIPort     = 6443
	// ProxyPort leads, on loopback, to any working API server.
	ProxyPort    = 6444
	EtcdPort     = 2379
	EtcdPeerPort = 2380
)

// SecretPath is where the controller finds a secret.
func SecretPath(name string) string { return SecretDir + "/" + Digest(name) }

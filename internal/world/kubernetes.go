package world

import (
	"maps"
	"net/netip"
	"reflect"
)

// API is what the Kubernetes API reported, apart from its Nodes.
type API struct {
	// Through names the machine whose API server answered.
	Through string
	// Addons says for each built-in add-on whether its objects are Absent, or
	// else whether they are as they should be.
	Addons map[string]Seen[bool]
	// DNSReady is set once a cluster DNS pod serves; DNSProblem says why none does.
	DNSReady   bool
	DNSProblem string
	// Controller is nil if none has ever led.
	Controller *ControllerStatus
}

// Node is a machine as Kubernetes sees it.
type Node struct {
	Ready bool
	// Silent is set once Kubernetes has given up hearing from the kubelet.
	Silent bool
	// Own is set on a Node that Atoll's kubelet registered.
	Own    bool
	Cordon Cordon
	// Problem is the kubelet's reason for not being ready.
	Problem string
	Version string
	// BootID is that of the boot which the status describes.
	BootID string
	// Marks are those on the Node that Atoll set or would set.
	Marks Marks
}

// Cordon says how far Atoll has got in emptying a Node.
type Cordon string

// The states of a drain. A cordon that somebody else set is not among them.
const (
	Uncordoned Cordon = ""
	Cordoned   Cordon = "cordoned"
	Drained    Cordon = "drained"
)

// Marks are the parts of a Node that Atoll owns.
type Marks struct {
	Labels  map[string]string
	Taints  []Taint
	PodCIDR string
	// InternalIP is on the mesh. ExternalIP is invalid for a machine with no public address.
	InternalIP, ExternalIP netip.Addr
}

// Taint is a Node's taint. Key and Effect together identify it.
type Taint struct{ Key, Value, Effect string }

// Same reports whether the two cannot both be on a Node.
func (t Taint) Same(other Taint) bool { return t.Key == other.Key && t.Effect == other.Effect }

// JoiningTaint is what a kubelet registers with. It keeps pods off the Node
// until Atoll replaces it with the pool's labels and taints.
const JoiningTaint = "atoll/joining"

// ShutdownTaint lets Kubernetes detach the volumes of a stopped server.
const ShutdownTaint = "node.cloudprovider.kubernetes.io/shutdown"

// Etcd is what etcd reported.
type Etcd struct{ Members []EtcdMember }

// Others counts the voters but one, and the healthy among them.
func (e Etcd) Others(except EtcdMember) (voters, healthy int) {
	for _, member := range e.Members {
		if member.PeerURL != except.PeerURL && !member.Learner {
			if voters++; member.Problem == "" {
				healthy++
			}
		}
	}
	return voters, healthy
}

// KeepsQuorumWithout counts the quorum of the membership after a removal.
func (e Etcd) KeepsQuorumWithout(member EtcdMember) bool {
	voters, healthy := e.Others(member)
	return healthy >= voters/2+1
}

// EtcdMember is one entry of etcd's member list.
type EtcdMember struct {
	ID      uint64
	Name    string
	PeerURL string
	Learner bool
	Leader  bool
	// Problem is empty for a member that answers, has a leader and has no alarm.
	Problem string
}

// APISeen is a read of the Kubernetes API.
type APISeen struct {
	API   Seen[API]
	Nodes map[string]Node
}

func (f APISeen) fold(w *World) {
	if !w.fresh(OfAPI, "") {
		return
	}
	known := w.API.Value.Addons
	w.API = f.API
	w.API.Value.Addons = maps.Clone(f.API.Value.Addons)
	for name := range f.API.Value.Addons {
		if !w.fresh(OfAddon, name) {
			w.API.Value.Addons[name] = known[name]
		}
	}
	for name, node := range f.Nodes {
		if node.Own && w.Machines[name] == nil {
			w.change(name)
		}
	}
	for name, m := range w.Machines {
		seen := Seen[Node]{Is: f.API.Is, Err: f.API.Err}
		if f.API.Is == Present {
			node, found := f.Nodes[name]
			if seen = Have(node); !found {
				seen = None[Node]()
			}
		}
		if w.fresh(OfMachine, name) && (seen.Is != m.Node.Is || !reflect.DeepEqual(seen.Value, m.Node.Value)) {
			w.change(name).Node = seen
		}
	}
}

// NodeSeen is a Node after a step.
type NodeSeen struct {
	Machine string
	Node    Seen[Node]
}

func (f NodeSeen) fold(w *World) { w.change(f.Machine).Node = f.Node }

// APIExpected predicts an API that is about to start, with the Nodes that will register.
type APIExpected struct{ API Seen[API] }

func (f APIExpected) fold(w *World) {
	w.API = f.API
	for _, m := range w.Machines {
		if m.Node.Is == Unknown {
			m.Node = Seen[Node]{Is: Pending}
		}
	}
	w.changeAll()
}

// AddonApplied says that an add-on's objects are as they should be.
type AddonApplied struct{ Name string }

func (f AddonApplied) fold(w *World) {
	addons := map[string]Seen[bool]{}
	maps.Copy(addons, w.API.Value.Addons)
	addons[f.Name] = Have(true)
	w.API.Value.Addons = addons
}

// EtcdSeen is a read of etcd.
type EtcdSeen struct{ Etcd Seen[Etcd] }

func (f EtcdSeen) fold(w *World) {
	if w.fresh(OfEtcd, "") {
		w.Etcd = f.Etcd
	}
}

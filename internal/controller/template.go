package controller

import (
	"fmt"
	"runtime"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/atoll-project/atoll/internal/render"
	"github.com/atoll-project/atoll/internal/spec"
	"github.com/atoll-project/atoll/internal/world"
)

// template foresees the further Nodes of a pool. Their size is that of a Node like them, or else the catalog's.
func template(cluster *spec.Cluster, w *world.World, name string, nodes []*corev1.Node) func(int) *corev1.Node {
	return func(n int) *corev1.Node {
		pool, node := cluster.Pools[name], &corev1.Node{}
		m := render.Machine{Entry: world.Entry{Pool: name, Role: string(pool.Role)}, Server: world.Server{Size: pool.Size}}
		node.Status.Allocatable = offered(w, pool)
		inZone := map[string]int{}
		for _, other := range nodes {
			entry, _ := w.Entry(other.Name)
			if server, _ := w.Server(other.Name); entry.Site == pool.Provider {
				if m.Server.Region = server.Region; entry.Pool == name {
					inZone[entry.Zone]++
				}
				if entry.Role == string(spec.Worker) && cluster.Pools[entry.Pool].Size == pool.Size && (entry.Pool == name || len(inZone) == 0) {
					node.Status.Allocatable = other.Status.Allocatable
				}
			}
		}
		// As the planner does, each goes to the emptiest zone.
		for range n + 1 {
			m.Server.Zone = slices.MinFunc(pool.Zones, func(a, b string) int { return inZone[a] - inZone[b] })
			inZone[m.Server.Zone]++
		}
		marks := render.Marks(cluster.Network, pool, m)
		node.Name, node.Labels = fmt.Sprint("further-", name, "-", n), marks.Labels
		node.Labels[corev1.LabelHostname], node.Labels[corev1.LabelOSStable], node.Labels[corev1.LabelArchStable] = node.Name, "linux", runtime.GOARCH
		for _, taint := range marks.Taints {
			node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: taint.Key, Value: taint.Value, Effect: corev1.TaintEffect(taint.Effect)})
		}
		return node
	}
}

// offered takes off what the kernel and the kubelet keep, generously.
func offered(w *world.World, pool spec.Pool) corev1.ResourceList {
	site := w.Sites[pool.Provider]
	if site == nil || site.Catalog == nil {
		return nil
	}
	size, err := site.Catalog.Sizes.One("size", pool.Size)
	if err != nil || size.Cores == 0 {
		return nil
	}
	return corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewMilliQuantity(int64(size.Cores)*1000-100, resource.DecimalSI),
		corev1.ResourceMemory: *resource.NewQuantity((int64(size.MemoryMiB)*95/100-356)<<20, resource.BinarySI),
		corev1.ResourcePods:   *resource.NewQuantity(110, resource.DecimalSI),
	}
}

package spec

import (
	"fmt"
	"slices"
)

// Local is one site of the cloud that runs on the operator's own Linux host.
type Local struct {
	Internet bool `json:"internet,omitempty" default:"false" doc:"Whether machines have a route out."`
	// The mesh takes 80 bytes of MTU and must keep 1280.
	MTU           int    `json:"mtu" default:"1500" min:"1360" max:"9000" doc:"The MTU of the site's network. The mesh takes 80 bytes of it and must keep 1280."`
	PackageMirror string `json:"packageMirror,omitempty" example:"http://mirror.example/debian" doc:"The http or https URL of an apt mirror that machines use."`
}

const (
	localSiteCapacity = 230
	localSmallestDisk = 4
	defaultZone       = "a"
)

// LocalSizes lists the sizes of local machines, the default first.
func LocalSizes() []string { return []string{"unlimited", "small", "medium", "large"} }

// LocalImages lists the images of local machines, the default first.
func LocalImages() []string {
	return []string{"debian-12", "debian-13", "debian-12-minimal", "debian-13-minimal"}
}

func (*Local) traits() Traits { return Traits{Allocates: true, Balances: true} }

func (*Local) fillPool(pool *Pool, at *place) {
	if !at.at("size").given {
		pool.Size = LocalSizes()[0]
	}
	if !at.at("image").given {
		pool.Image = LocalImages()[0]
	}
	if !at.at("zones").given {
		pool.Zones = []string{defaultZone}
	}
}

func (l *Local) check(r *report, at *place, pools []placedPool) {
	r.refuse(at.at("packageMirror"), mirrorFault(l.PackageMirror))
	var machines int
	var largest placedPool
	for _, pool := range pools {
		if r.full() {
			return
		}
		if !slices.Contains(LocalSizes(), pool.Size) {
			r.refuse(pool.at.at("size"), notAmong("local size", pool.Size, LocalSizes()))
		}
		if !slices.Contains(LocalImages(), pool.Image) {
			r.refuse(pool.at.at("image"), notAmong("local image", pool.Image, LocalImages()))
		}
		if size := pool.Disk.Size.Count; size != 0 && size < localSmallestDisk {
			r.refuse(pool.at.at("disk", "size"), &fault{"the disk is too small for Kubernetes", fmt.Sprintf("use at least %dGi", localSmallestDisk)})
		}
		if !pool.at.at("count").usable() {
			continue
		}
		machines += pool.Count
		if pool.Count > largest.Count {
			largest = pool
		}
	}
	if machines > localSiteCapacity {
		r.refuse(largest.at.at("count"), &fault{
			fmt.Sprintf("the pools on %s have %d machines, but a local site holds at most %d", quote(largest.Provider), machines, localSiteCapacity),
			"lower the counts, or spread the machines over more local providers",
		})
	}
}

func (*Local) template() string {
	return `# A Kubernetes cluster on this Linux host.
# "atoll plan" shows what this file would change, and "atoll apply" does it.
apiVersion: atoll/v1
kind: Cluster
name: {{name}}

kubernetes:
  version: {{version}}

# These are the defaults. None can change after creation.
# network:
#   pods: 10.128.0.0/13
#   podPrefixLength: 24
#   services: 10.96.0.0/16
#   mesh: 10.250.0.0/16
#   domain: cluster.local

providers:
  here:
    local:
      internet: false       # true gives machines a route out, to pull images

pools:
  control:
    provider: here
    role: control-plane
    count: 1                # 1, 3 or 5
  workers:
    provider: here
    count: 2
    # size: unlimited       # or small, medium, large
    # image: debian-12      # or debian-13
    # zones: [a]
    # labels: {tier: web}
    # taints: ["batch=true:NoSchedule"]
    # rollout: {surge: 1, unavailable: 0, drainTimeout: 10m, onDrainTimeout: hold}
`
}

package spec

import (
	"reflect"
)

// Rollout says how fast a pool's machines are replaced, and how they are drained.
type Rollout struct {
	Surge          int          `json:"surge" default:"1" min:"0" max:"1000" doc:"How many machines above count a replacement may add."`
	Unavailable    int          `json:"unavailable" default:"0" min:"0" max:"1000" doc:"How many machines below count may serve during a replacement. Changes in place take this many at a time, and at least one."`
	DrainTimeout   Duration     `json:"drainTimeout" default:"10m" doc:"How long a drain may take."`
	OnDrainTimeout DrainOutcome `json:"onDrainTimeout" default:"hold" enum:"hold,force" doc:"What follows that deadline: hold stops and names what blocks the drain, and force goes on."`
}

// DrainOutcome is what follows a drain that ran out of time.
type DrainOutcome string

// ForceDrain goes on, whatever is still on the machine. The default is to hold.
const ForceDrain DrainOutcome = "force"

// DefaultRollout is that of a pool which sets none, or is no longer in the spec.
func DefaultRollout() Rollout {
	var r Rollout
	for _, f := range fieldsOf(reflect.TypeFor[Rollout]()) {
		_ = setScalar(reflect.ValueOf(&r).Elem().Field(f.index), f, f.preset) // The defaults are valid.
	}
	return r
}

func checkRollout(r *report, pool Pool, at *place) {
	surge, unavailable := at.at("surge"), at.at("unavailable")
	switch rollout := pool.Rollout; {
	case !surge.usable() || !unavailable.usable():
	case pool.Role == ControlPlane && (rollout.Surge != 1 || rollout.Unavailable != 0):
		wrong := surge
		if rollout.Surge == 1 {
			wrong = unavailable
		}
		r.refuse(wrong, &fault{"the control plane always adds one machine before it removes one", "leave surge and unavailable out"})
	case rollout.Surge+rollout.Unavailable == 0:
		r.refuse(surge, &fault{"with surge and unavailable both 0 no machine can be replaced", "raise one of them"})
	}
}

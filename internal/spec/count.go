package spec

import (
	"encoding/json"
	"fmt"
)

// CountRange is the count of a pool that the controller scales.
type CountRange struct {
	Min int `json:"min" default:"0" min:"0" max:"10000" doc:"The fewest machines."`
	Max int `json:"max" required:"true" example:"10" min:"1" max:"10000" doc:"The most machines."`
}

type plainPool Pool

// MarshalJSON writes the form that the loader reads.
func (p Pool) MarshalJSON() ([]byte, error) {
	if p.Max == 0 {
		return json.Marshal(plainPool(p))
	}
	return json.Marshal(struct {
		plainPool
		Count CountRange `json:"count"`
	}{plainPool(p), CountRange{p.Count, p.Max}})
}

// UnmarshalJSON reads what MarshalJSON wrote.
func (p *Pool) UnmarshalJSON(data []byte) error {
	fields := struct {
		*plainPool
		Count json.RawMessage `json:"count"`
	}{plainPool: (*plainPool)(p)}
	if err := json.Unmarshal(data, &fields); err != nil || fields.Count == nil || json.Unmarshal(fields.Count, &p.Count) == nil {
		return err
	}
	var bounds CountRange
	err := json.Unmarshal(fields.Count, &bounds)
	p.Count, p.Max = bounds.Min, bounds.Max
	return err
}

func checkCountRange(r *report, pool Pool, at *place) {
	switch {
	case pool.Max == 0:
	case pool.Role != Worker && at.at("role").usable():
		r.refuse(at.at("count"), &fault{"only a pool of workers is scaled for pods", "write a fixed number"})
	case pool.Max < pool.Count:
		r.refuse(at.at("count", "max"), &fault{fmt.Sprintf("max is less than min, which is %d", pool.Count), "raise it"})
	}
}

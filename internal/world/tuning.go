package world

import "cmp"

// Tuning holds the finer settings of a cloud's listener. A zero stands for what the provider usually sets.
type Tuning struct {
	ConnectMS, BackendIdleMS, MaxConnections int
	// The rest are the check's. Codes lists several good statuses, or a range.
	EveryS, TimeoutS, Rise, Fall int
	Method, Host, Version, Codes string
}

func combine(a, b Tuning, numbers func(a, b int) int, texts func(a, b string) string) Tuning {
	return Tuning{
		numbers(a.ConnectMS, b.ConnectMS), numbers(a.BackendIdleMS, b.BackendIdleMS), numbers(a.MaxConnections, b.MaxConnections),
		numbers(a.EveryS, b.EveryS), numbers(a.TimeoutS, b.TimeoutS), numbers(a.Rise, b.Rise), numbers(a.Fall, b.Fall),
		texts(a.Method, b.Method), texts(a.Host, b.Host), texts(a.Version, b.Version), texts(a.Codes, b.Codes),
	}
}

func or[T comparable](value, usual T) T { return cmp.Or(value, usual) }

func unless[T comparable](value, usual T) (zero T) {
	if value == usual {
		return zero
	}
	return value
}

// Or fills in the usual values.
func (t Tuning) Or(usual Tuning) Tuning { return combine(t, usual, or[int], or[string]) }

// Without takes the usual values out, so that equal settings compare equal.
func (t Tuning) Without(usual Tuning) Tuning { return combine(t, usual, unless[int], unless[string]) }

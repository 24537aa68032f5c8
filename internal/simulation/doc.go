// Package simulation has only tests. They run the real engine and planner through
// seeded histories, on a simulated clock, against clouds, agents, etcd, an API,
// static hosts and a DNS zone that are written apart from the steps' predictions. Each of those checks Atoll's
// promises at the moment that something is done to it.
//
//	go test ./internal/simulation -rapid.checks=100000
//	go test ./internal/simulation -rapid.seed=N    # repeats a failure
package simulation

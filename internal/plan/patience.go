package plan

import "time"

// How long apply waits, with no step making progress, before it gives a hold up.
const (
	// readPatience outlasts a short outage of an API or a network.
	readPatience = time.Minute
	bootPatience = 10 * time.Minute
	// startPatience covers a program that is starting on a slow machine.
	startPatience = 5 * time.Minute
	// failingPatience is for a unit that has already crashed several times.
	failingPatience = 20 * time.Second
)

// Deadlines of the steps that need more than the default.
const (
	cloudLimit = 10 * time.Minute
	// backendLimit is added for each backend of a balancer, which some clouds take one at a time.
	backendLimit = 5 * time.Second
	// transferLimit covers every program, or a large snapshot, over a slow link.
	transferLimit = 45 * time.Minute
)

// idleWithin is how long the connections of a backend that has left its balancers get to end.
const idleWithin = 30 * time.Second

// registerWithin is longer than a kubelet that reaches the API takes to register.
const registerWithin = 30 * time.Second

package fleet

import (
	"context"
	"fmt"
	"time"

	"github.com/atoll-project/atoll/internal/nodedoc"
	"github.com/atoll-project/atoll/internal/world"
)

// SendTraffic gives a machine its part in the balancers, and returns once that serves.
func (f *Fleet) SendTraffic(ctx context.Context, server world.Server, traffic nodedoc.Traffic, progress func(string)) (world.Report, error) {
	client, err := f.Connect(ctx, server)
	if err == nil {
		err = tell(ctx, client, agent+" traffic", traffic, progress)
	}
	if err != nil {
		return world.Report{}, err
	}
	return f.mustReport(ctx, server)
}

// AwaitIdle returns once a machine has no connection to some ports, or the time is up.
func (f *Fleet) AwaitIdle(ctx context.Context, server world.Server, ports []int, within time.Duration, progress func(string)) error {
	client, err := f.Connect(ctx, server)
	if err != nil {
		return err
	}
	line := fmt.Sprint(agent, " await-idle ", within)
	for _, port := range ports {
		line += fmt.Sprint(" ", port)
	}
	_, err = call(ctx, client, line, nil, progress)
	return err
}

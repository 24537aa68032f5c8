package localcloud

import (
	"context"
	"errors"
	"os"

	"github.com/atoll-project/atoll/internal/localcloud/balancer"
	"github.com/atoll-project/atoll/internal/localcloud/client"
	"github.com/atoll-project/atoll/internal/localcloud/machine"
	"github.com/atoll-project/atoll/internal/localcloud/process"
	"github.com/atoll-project/atoll/internal/localcloud/state"
)

// Main runs one of the cloud's processes: the API server, a balancer, or a part of a
// machine. args are the last of the program's arguments, those after the
// command that was given to the client.
func Main(ctx context.Context, args []string) error {
	if len(args) == 2 && len(os.Args) > len(args) {
		// The program's file may be replaced or deleted while the cloud runs.
		self := process.Program{Path: "/proc/self/exe", Args: os.Args[:len(os.Args)-len(args)]}
		switch args[0] {
		case client.ServeCommand:
			return serve(ctx, self, state.Dir(args[1]))
		case machine.SuperviseCommand:
			return machine.Supervise(ctx, self, machine.Dir(args[1]))
		case balancer.Command:
			return balancer.Run(ctx, balancer.Dir(args[1]))
		case machine.BootCommand:
			return machine.Boot(machine.Dir(args[1]))
		}
	}
	return errors.New("this command is a part of the local cloud, which runs it by itself when it is needed")
}

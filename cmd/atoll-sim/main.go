// Command atoll-sim stands in for a cloud's API, for tests. It is not shipped.
package main

import (
	"os"

	"github.com/atoll-project/atoll/internal/sim/command"
)

func main() { os.Exit(command.Main(os.Args[1:])) }

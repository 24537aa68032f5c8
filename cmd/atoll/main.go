// Command atoll turns one YAML file into a Kubernetes cluster, and keeps it that way.
package main

import (
	"os"

	"github.com/atoll-project/atoll/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }

//go:build linux

// Command atoll-agent runs on every machine of a cluster. Atoll installs it.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/atoll-project/atoll/internal/agent"
)

func main() {
	// Work that has begun is finished even if the operator's connection drops.
	signal.Ignore(syscall.SIGPIPE, syscall.SIGHUP)
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	err := agent.New("/", os.Stdin, os.Stdout, os.Stderr).Main(ctx, os.Args[1:])
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

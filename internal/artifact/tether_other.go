//go:build !linux

package artifact

import (
	"errors"
	"os/exec"
)

func hostRunsPackages() error {
	return errors.New("the source packages works only on a Linux host: " + useUpstream)
}

func runTethered(*exec.Cmd) error { return hostRunsPackages() }

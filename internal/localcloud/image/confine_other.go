//go:build !linux

package image

import (
	"errors"
	"os/exec"
)

func startConfined(*exec.Cmd) (release func(), err error) {
	return nil, errors.New("images can be built only on Linux")
}

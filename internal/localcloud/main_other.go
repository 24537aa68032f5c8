//go:build !linux

package localcloud

import (
	"context"
	"errors"
)

// Main runs one of the cloud's processes, which exist only on Linux.
func Main(context.Context, []string) error {
	return errors.New("the local cloud runs only on Linux")
}

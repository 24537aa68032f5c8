// Package state owns the local cloud's directory: its layout, and the record
// of what the cloud holds.
package state

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// SocketName is the name of the API's socket in a Dir.
const SocketName = "api.sock"

// Dir is the absolute path, free of symbolic links, of a cloud's directory.
type Dir string

// In returns the cloud's directory in an Atoll home, the same whether or not either exists yet.
func In(home string) (Dir, error) {
	if home == "" {
		return "", errors.New("the local cloud has no home directory: set ATOLL_HOME")
	}
	path, err := filepath.Abs(filepath.Join(home, "local"))
	if err == nil {
		path, err = resolve(path)
	}
	if err != nil {
		return "", fmt.Errorf("the local cloud cannot use %s: %w; set ATOLL_HOME to a directory", home, err)
	}
	return Dir(path), nil
}

// resolve follows the symbolic links in a path whose end may not exist.
func resolve(path string) (string, error) {
	resolved, err := filepath.EvalSymlinks(path)
	if !errors.Is(err, fs.ErrNotExist) {
		return resolved, err
	}
	parent, err := resolve(filepath.Dir(path))
	if err != nil {
		return "", err
	}
	path = filepath.Join(parent, filepath.Base(path))
	if target, err := os.Readlink(path); err == nil {
		if !filepath.IsAbs(target) {
			target = filepath.Join(parent, target)
		}
		return resolve(target)
	}
	return path, nil
}

// Mark is ten hexadecimal digits that tell this cloud's cgroups, links and
// firewall tables from those of others on the host.
func (d Dir) Mark() string {
	sum := sha256.Sum256([]byte(d))
	return hex.EncodeToString(sum[:5])
}

// File is the path of the State.
func (d Dir) File() string { return filepath.Join(string(d), "state.json") }

// EndpointFile is the path of the running server's Endpoint.
func (d Dir) EndpointFile() string { return filepath.Join(string(d), "endpoint.json") }

// Log is the path of the server's log.
func (d Dir) Log() string { return filepath.Join(string(d), "server.log") }

// Machines holds a directory for each server, named by its ID.
func (d Dir) Machines() string { return filepath.Join(string(d), "machines") }

// Balancers holds a directory for each balancer, named by its ID.
func (d Dir) Balancers() string { return filepath.Join(string(d), "balancers") }

// Images holds the root file systems that servers use.
func (d Dir) Images() string { return filepath.Join(string(d), "images") }

// SocketPath names the socket through a descriptor of the open Dir, since the
// path of a socket may not be longer than 107 bytes.
func SocketPath(dir *os.File) string {
	return fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), SocketName)
}

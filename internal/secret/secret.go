// Package secret finds the secrets that a spec refers to. No error quotes one.
package secret

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/atoll-project/atoll/internal/nodedoc"
	"github.com/atoll-project/atoll/internal/spec"
)

// Finder returns the value of a secret.
type Finder func(spec.Secret) (string, error)

// Beside finds an operator's secrets, without the line end or byte order mark that an editor may have added.
func Beside(specPath string) Finder {
	return func(ref spec.Secret) (string, error) {
		value, where := os.Getenv(ref.Env), "the variable "+ref.Env
		if ref.File != "" {
			data, err := os.ReadFile(spec.PathFrom(specPath, ref.File))
			if err != nil {
				return "", fmt.Errorf("%w; put the secret there, or correct the spec", err)
			}
			value, where = string(data), "the file "+ref.File
		}
		if value = strings.TrimSpace(strings.TrimPrefix(value, "\xef\xbb\xbf")); value == "" {
			return "", fmt.Errorf("%s is empty or not set; put the secret there", where)
		}
		return value, nil
	}
}

// Handed reads one that apply has put on this machine for the controller.
func Handed(name string) (string, error) {
	data, err := os.ReadFile(nodedoc.SecretPath(name))
	if errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("the controller has not been given the secret %q; run atoll apply where it can be read", name)
	}
	return string(data), err
}

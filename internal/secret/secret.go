// Package secret finds the secrets that a spec refers to. No error quotes one.
package secret

import (
	"fmt"
	"os"
	"strings"

	"github.com/atoll-project/atoll/internal/spec"
)

// Resolve returns a secret without the line end or byte order mark that an editor may have added.
func Resolve(ref spec.Secret, specPath string) (string, error) {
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

//go:build linux

package agent

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/atoll-project/atoll/internal/nodedoc"
)

const statePath = nodedoc.DocumentPath

// state is the document with its supplied content, as the agent keeps it.
type state struct {
	nodedoc.Document
	// OldFiles and OldUnits were in earlier documents, and are yet to be removed.
	OldFiles []string `json:"oldFiles,omitempty"`
	OldUnits []string `json:"oldUnits,omitempty"`
	// Model and Digest come with the machine's part in the balancers.
	Model  json.RawMessage `json:"model,omitempty"`
	Digest string          `json:"digest,omitempty"`

	// path is where the state is stored: there is one for the node document, and one for that part.
	path string
}

// loadState returns nil if the machine has no usable document; apply then sends a whole one.
func (a *Agent) loadState(path string) (*state, error) {
	data, err := os.ReadFile(a.path(path))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	s := state{path: path}
	if err := json.Unmarshal(data, &s); err != nil {
		a.logf("%s is damaged (%v); atoll apply replaces it", path, err)
		return nil, nil
	}
	return &s, nodedoc.CheckFormat(path, s.Format)
}

func (a *Agent) saveState(s *state) error {
	data, err := json.Marshal(s)
	if err != nil {
		return err
	}
	return writeFile(a.path(s.path), data, 0o600)
}

// succeed makes the state that follows old, which may be nil. Content that the
// sender left out is carried over.
func succeed(old *state, doc nodedoc.Document) (*state, error) {
	if err := nodedoc.CheckFormat("the node document", doc.Format); err != nil {
		return nil, err
	}
	if old == nil {
		old = &state{}
	} else if old.ClusterID != doc.ClusterID || old.Machine != doc.Machine {
		return nil, fmt.Errorf("this machine is %s of cluster %s, and refuses the document of %s of cluster %s", old.Machine, old.ClusterID, doc.Machine, doc.ClusterID)
	}
	const remedy = "was not sent and is not on the machine; run apply again"
	for i, file := range doc.Files {
		if file.Origin == "" || file.Blob != "" || file.Secret != nil {
			continue
		}
		kept := slices.IndexFunc(old.Files, func(f nodedoc.File) bool { return f.Path == file.Path && f.Origin == file.Origin })
		if kept < 0 {
			return nil, fmt.Errorf("the content of %s %s", file.Path, remedy)
		}
		doc.Files[i].Secret, doc.Files[i].Blob = old.Files[kept].Secret, old.Files[kept].Blob
	}
	for i, image := range doc.Images {
		if image.Blob != "" {
			continue
		}
		kept := slices.IndexFunc(old.Images, func(m nodedoc.Image) bool { return m.Origin == image.Origin })
		if kept < 0 {
			return nil, fmt.Errorf("image %s %s", image.Origin, remedy)
		}
		doc.Images[i].Blob = old.Images[kept].Blob
	}
	return &state{
		Document: doc,
		path:     statePath,
		OldFiles: dropped(old.OldFiles, old.Files, doc.Files, func(f nodedoc.File) string { return f.Path }),
		OldUnits: dropped(old.OldUnits, old.Units, doc.Units, func(u nodedoc.Unit) string { return u.Name }),
	}, nil
}

// dropped adds what was in the old list to the names that await removal, less what is in the new one.
func dropped[T any](awaiting []string, old, now []T, name func(T) string) []string {
	for _, item := range old {
		awaiting = append(awaiting, name(item))
	}
	return slices.DeleteFunc(awaiting, func(n string) bool {
		return slices.ContainsFunc(now, func(item T) bool { return name(item) == n })
	})
}

//go:build linux

package agent

import (
	"bytes"
	"context"
	"io/fs"
	"os"
	"slices"

	"github.com/google/renameio/v2"
)

// wanted is a regular file, or a symbolic link if it has a target.
type wanted struct {
	path    string
	content []byte
	mode    fs.FileMode
	target  string
	// marks are left when it changes, for the units that must then restart or reload.
	marks []string
}

func (p *pass) wantedFiles() []wanted {
	var files []wanted
	for _, f := range p.state.Files {
		file := wanted{path: f.Path, content: append([]byte(f.Text), f.Secret...), mode: f.Mode}
		if f.Blob != "" {
			// A lost blob is reported, and only apply can bring it back.
			if !p.hasBlob(f.Blob) {
				continue
			}
			file.target = p.blobPath(f.Blob)
		}
		for _, unit := range p.state.Units {
			if slices.Contains(unit.Inputs, f.Path) {
				file.marks = append(file.marks, p.restartMark(unit.Name))
			} else if slices.Contains(unit.Reloads, f.Path) {
				file.marks = append(file.marks, p.reloadMark(unit.Name))
			}
		}
		files = append(files, file)
	}
	for _, unit := range p.state.Units {
		files = append(files,
			wanted{path: unitPath(unit.Name), content: []byte(unit.Text), mode: 0o644, marks: []string{p.restartMark(unit.Name)}},
			wanted{path: enabledPath(unit.Name), target: unitPath(unit.Name)})
	}
	return files
}

func (p *pass) files(context.Context) ([]repair, error) {
	var repairs []repair
	for _, file := range p.wantedFiles() {
		path := p.path(file.path)
		switch info, err := os.Lstat(path); {
		case err != nil:
			repairs = append(repairs, repair{file.path + " is missing", p.writer(file)})
		case !file.matches(path, info):
			repairs = append(repairs, repair{file.path + " has been changed", p.writer(file)})
		case file.target == "" && info.Mode() != file.mode:
			repairs = append(repairs, repair{file.path + " has the wrong mode", func(context.Context) error { return os.Chmod(path, file.mode) }})
		}
	}
	for _, old := range p.state.OldFiles {
		if path := p.path(old); exists(path) {
			repairs = append(repairs, repair{old + " is no longer wanted", func(context.Context) error { return os.Remove(path) }})
		}
	}
	return repairs, nil
}

func (w wanted) matches(path string, info fs.FileInfo) bool {
	if w.target != "" {
		target, _ := os.Readlink(path)
		return target == w.target
	}
	if !info.Mode().IsRegular() || info.Size() != int64(len(w.content)) {
		return false
	}
	content, _ := os.ReadFile(path)
	return bytes.Equal(content, w.content)
}

// writer notes the restarts first, so that a crash after the write cannot lose them.
func (p *pass) writer(file wanted) func(context.Context) error {
	return func(context.Context) error {
		for _, path := range file.marks {
			if err := mark(path, ""); err != nil {
				return err
			}
		}
		path := p.path(file.path)
		if file.target == "" {
			return writeFile(path, file.content, file.mode)
		}
		if err := makeRoom(path); err != nil {
			return err
		}
		return renameio.Symlink(file.target, path)
	}
}

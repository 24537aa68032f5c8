package backup

import (
	"errors"
	"fmt"
	"io"
	"os"
)

// spool is a temporary file with no name, so that nothing stays behind after a crash.
type spool struct {
	*os.File
	size int64
}

func spooled(fill func(io.Writer) error) (*spool, error) {
	file, err := os.CreateTemp("", "atoll-backup")
	if err != nil {
		return nil, fmt.Errorf("%w; set TMPDIR to a directory with room for the backup", err)
	}
	s := &spool{File: file}
	if err = errors.Join(os.Remove(file.Name()), fill(file)); err == nil {
		s.size, err = file.Seek(0, io.SeekCurrent)
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	return s, nil
}

func (s *spool) reader() *io.SectionReader { return io.NewSectionReader(s.File, 0, s.size) }

type readCloser struct {
	io.Reader
	io.Closer
}

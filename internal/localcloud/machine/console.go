//go:build linux

package machine

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	consoleLogLimit = 1 << 20
	lastWordsBytes  = 4 << 10
	lastWordsLines  = 6
	drainLimit      = time.Second
)

// console is a pseudo-terminal whose output goes to a file. A plain file would
// not do, since each program that opens /dev/console would write over its start.
type console struct {
	terminal *os.File
	master   *os.File
	copying  sync.WaitGroup
	tail     []byte
}

func openConsole(logPath string) (*console, error) {
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		return nil, fmt.Errorf("make the console: %w", err)
	}
	c := &console{master: master}
	if c.terminal, err = openTerminal(master); err != nil {
		return nil, errors.Join(fmt.Errorf("make the console: %w", err), master.Close())
	}
	log, err := os.OpenFile(logPath, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_APPEND, 0o600)
	if err != nil {
		c.close()
		return nil, err
	}
	c.copying.Go(func() {
		defer log.Close()
		c.copyTo(log)
	})
	return c, nil
}

func openTerminal(master *os.File) (*os.File, error) {
	raw, err := master.SyscallConn()
	if err != nil {
		return nil, err
	}
	var number uint32
	controlErr := raw.Control(func(fd uintptr) {
		if err = unix.IoctlSetPointerInt(int(fd), unix.TIOCSPTLCK, 0); err == nil {
			number, err = unix.IoctlGetUint32(int(fd), unix.TIOCGPTN)
		}
	})
	if err := errors.Join(controlErr, err); err != nil {
		return nil, err
	}
	return os.OpenFile(fmt.Sprintf("/dev/pts/%d", number), os.O_RDWR|unix.O_NOCTTY, 0)
}

// copyTo ignores errors of the log: a full disk must not block the machine.
func (c *console) copyTo(log *os.File) {
	buffer := make([]byte, 4096)
	for size := 0; ; {
		n, err := c.master.Read(buffer)
		if size += n; size > consoleLogLimit {
			_ = log.Truncate(0)
			size = n
		}
		_, _ = log.Write(buffer[:n])
		c.tail = append(c.tail[max(0, len(c.tail)-lastWordsBytes):], buffer[:n]...)
		if err != nil {
			return
		}
	}
}

// close reads the rest of the output. It may be called again.
func (c *console) close() {
	c.terminal.Close()
	_ = c.master.SetReadDeadline(time.Now().Add(drainLimit))
	c.copying.Wait()
	c.master.Close()
}

var escapeSequence = regexp.MustCompile(`\x1b\[[0-9;?!]*[A-Za-z]|[\x00-\x09\x0b-\x1f]`)

// lastWords closes the console and returns the end of its output on one line.
func (c *console) lastWords() string {
	c.close()
	lines := strings.Split(escapeSequence.ReplaceAllString(string(c.tail), ""), "\n")
	lines = slices.DeleteFunc(lines, func(line string) bool { return strings.TrimSpace(line) == "" })
	return cmp.Or(strings.Join(lines[max(0, len(lines)-lastWordsLines):], " | "), "none")
}

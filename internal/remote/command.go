package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"

	"golang.org/x/crypto/ssh"
)

// Command is a line for the machine's shell. Its streams may be nil.
type Command struct {
	Line           string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Terminal, if set, gives the command a pseudo-terminal. An empty Line starts a login shell.
	Terminal *Terminal
}

// Terminal describes the operator's terminal.
type Terminal struct {
	Type string
	Size Size
	// Resized delivers later sizes.
	Resized <-chan Size
}

// Size is in characters.
type Size struct{ Width, Height int }

// ExitError is a command that ran and failed.
type ExitError struct{ Status int }

func (e ExitError) Error() string { return fmt.Sprint("exit status ", e.Status) }

// Quote makes one shell word of any text.
func Quote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }

// Run runs a command to its end. After the context ends, nothing more is written to the command's streams.
func (c *Client) Run(ctx context.Context, command Command) error {
	stdout, stderr := &gate{to: command.Stdout}, &gate{to: command.Stderr}
	defer stdout.shut()
	defer stderr.shut()
	command.Stdout, command.Stderr = stdout, stderr
	done := make(chan error, 1)
	go func() { done <- c.run(ctx, command) }()
	select {
	case err := <-done:
		if exit, ok := errors.AsType[*ssh.ExitError](err); ok {
			return ExitError{exit.ExitStatus()}
		}
		if err != nil && ctx.Err() == nil {
			return fmt.Errorf("the SSH session broke off: %w", err)
		}
		if err == nil {
			return nil
		}
	case <-ctx.Done():
	}
	return ctx.Err()
}

func (c *Client) run(ctx context.Context, command Command) error {
	session, err := c.ssh.NewSession()
	if err != nil {
		return err
	}
	defer session.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { session.Close() })
	session.Stdout, session.Stderr = command.Stdout, command.Stderr
	// Not session.Stdin: Wait would report the write to a command that has ended without reading.
	stdin, err := session.StdinPipe()
	if err != nil {
		return err
	}
	if command.Terminal != nil {
		if err := attach(ctx, session, command.Terminal); err != nil {
			return err
		}
	}
	switch {
	case c.sudo && command.Line == "":
		err = session.Start("sudo -n -i")
	case c.sudo:
		err = session.Start(`sudo -n -H env "SSH_CONNECTION=$SSH_CONNECTION" sh -c ` + Quote(command.Line))
	case command.Line == "":
		err = session.Shell()
	default:
		err = session.Start(command.Line)
	}
	if err != nil {
		return err
	}
	go func() {
		defer stdin.Close()
		if command.Stdin != nil {
			// A command that needs all of its input checks that it got it.
			_, _ = io.Copy(stdin, command.Stdin)
		}
	}()
	return session.Wait()
}

func attach(ctx context.Context, session *ssh.Session, terminal *Terminal) error {
	go func() {
		for {
			select {
			case size := <-terminal.Resized:
				if session.WindowChange(size.Height, size.Width) != nil {
					return
				}
			case <-ctx.Done():
				return
			}
		}
	}()
	return session.RequestPty(terminal.Type, terminal.Size.Height, terminal.Size.Width, nil)
}

// gate passes writes on until it is shut, and drops them if it leads nowhere.
type gate struct {
	mu sync.Mutex
	to io.Writer
}

func (g *gate) Write(p []byte) (int, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.to == nil {
		return len(p), nil
	}
	return g.to.Write(p)
}

func (g *gate) shut() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.to = nil
}

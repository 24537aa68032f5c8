// Package remote is Atoll's SSH client. It verifies every host key, and every
// call ends when its context does.
package remote

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"
)

const (
	dialLimit      = 5 * time.Second
	handshakeLimit = 20 * time.Second
	keepAliveEvery = 5 * time.Second
	// silenceLimit is how long a connection may be silent, despite keep-alives, before it counts as dead.
	silenceLimit = 25 * time.Second
)

// ErrHostKey is wrapped by a dial that met the wrong host key.
var ErrHostKey = errors.New("the host key is not the expected one")

// ErrLogin is wrapped by a dial whose keys were all refused.
var ErrLogin = errors.New("no key was accepted")

// Target says how to log in to one machine.
type Target struct {
	// Address is host:port, as seen from Via if that is set.
	Address string
	Via     *Client
	User    string
	Signers []ssh.Signer
	// Sudo runs every command as root.
	Sudo bool
	// CheckHostKey returns why a key is refused. With no HostKeyAlgorithms, ed25519 is asked for first.
	CheckHostKey      func(ssh.PublicKey) error
	HostKeyAlgorithms []string
}

// Client is one connection. It is safe for concurrent use.
type Client struct {
	ssh    *ssh.Client
	sudo   bool
	via    *Client
	closed chan struct{}
	shut   atomic.Bool
}

func (t Target) connect(ctx context.Context) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialLimit)
	defer cancel()
	if t.Via == nil {
		return new(net.Dialer).DialContext(ctx, "tcp", t.Address)
	}
	conn, err := t.Via.ssh.DialContext(ctx, "tcp", t.Address)
	if err != nil {
		return nil, fmt.Errorf("reach %s from the jump host: %w", t.Address, err)
	}
	return conn, nil
}

// Dial makes one attempt to connect.
func Dial(ctx context.Context, target Target) (*Client, error) {
	address := target.Address
	conn, err := target.connect(ctx)
	if err != nil {
		return nil, fmt.Errorf("ssh: %w", err)
	}
	if len(target.HostKeyAlgorithms) == 0 {
		target.HostKeyAlgorithms = []string{ssh.CertAlgoED25519v01, ssh.KeyAlgoED25519, ssh.KeyAlgoECDSA256, ssh.KeyAlgoRSASHA512}
	}
	ctx, cancel := context.WithTimeout(ctx, handshakeLimit)
	defer cancel()
	abort := context.AfterFunc(ctx, func() { conn.Close() })
	config := &ssh.ClientConfig{
		User:              target.User,
		Auth:              []ssh.AuthMethod{ssh.PublicKeys(target.Signers...)},
		HostKeyAlgorithms: target.HostKeyAlgorithms,
		HostKeyCallback: func(_ string, _ net.Addr, key ssh.PublicKey) error {
			if err := target.CheckHostKey(key); err != nil {
				return fmt.Errorf("%w: %w", ErrHostKey, err)
			}
			return nil
		},
	}
	silence := time.AfterFunc(silenceLimit, func() { conn.Close() })
	session, channels, requests, err := ssh.NewClientConn(watched{conn, silence}, address, config)
	if !abort() {
		err = ctx.Err()
	} else if err != nil && strings.Contains(err.Error(), "unable to authenticate") {
		err = fmt.Errorf("%w for %s", ErrLogin, target.User)
	}
	if err != nil {
		silence.Stop()
		conn.Close()
		return nil, fmt.Errorf("log in to %s: %w", address, err)
	}
	client := &Client{ssh: ssh.NewClient(session, channels, requests), sudo: target.Sudo, via: target.Via, closed: make(chan struct{})}
	go func() {
		_ = client.ssh.Wait() // Callers learn the cause from their own calls.
		close(client.closed)
	}()
	go client.keepAlive()
	return client, nil
}

// watched is a connection that is closed when its peer falls silent. One through a jump host has no deadlines.
type watched struct {
	net.Conn
	silence *time.Timer
}

func (c watched) Read(p []byte) (int, error) {
	c.silence.Reset(silenceLimit)
	return c.Conn.Read(p)
}

func (c *Client) keepAlive() {
	for ticks := time.Tick(keepAliveEvery); ; {
		select {
		case <-c.closed:
			return
		case <-ticks:
			if _, _, err := c.ssh.SendRequest("keepalive@openssh.com", true, nil); err != nil {
				c.Close()
			}
		}
	}
}

// Close ends the connection and everything on it.
func (c *Client) Close() {
	c.shut.Store(true)
	c.ssh.Close()
}

// Closed reports whether the connection has ended.
func (c *Client) Closed() bool {
	select {
	case <-c.closed:
		return true
	default:
		return c.shut.Load() || (c.via != nil && c.via.Closed())
	}
}

// Tunnel connects to a port on the machine's own loopback.
func (c *Client) Tunnel(ctx context.Context, port int) (net.Conn, error) {
	conn, err := c.ssh.DialContext(ctx, "tcp", fmt.Sprint("127.0.0.1:", port))
	if refused, ok := errors.AsType[*ssh.OpenChannelError](err); ok {
		return nil, fmt.Errorf("port %d: %s", port, strings.ToLower(refused.Message))
	}
	return conn, err
}

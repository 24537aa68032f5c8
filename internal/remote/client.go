// Package remote is Atoll's SSH client. It verifies every host key, and every
// call ends when its context does.
package remote

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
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

// Target says how to log in to one machine.
type Target struct {
	Address netip.AddrPort
	User    string
	Signer  ssh.Signer
	// CheckHostKey returns why a key is refused.
	CheckHostKey func(ssh.PublicKey) error
}

// Client is one connection. It is safe for concurrent use.
type Client struct {
	ssh    *ssh.Client
	closed chan struct{}
}

// Dial makes one attempt to connect.
func Dial(ctx context.Context, target Target) (*Client, error) {
	address := target.Address.String()
	conn, err := (&net.Dialer{Timeout: dialLimit}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("ssh: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, handshakeLimit)
	defer cancel()
	abort := context.AfterFunc(ctx, func() { conn.Close() })
	config := &ssh.ClientConfig{
		User:              target.User,
		Auth:              []ssh.AuthMethod{ssh.PublicKeys(target.Signer)},
		HostKeyAlgorithms: []string{ssh.CertAlgoED25519v01, ssh.KeyAlgoED25519},
		HostKeyCallback: func(_ string, _ net.Addr, key ssh.PublicKey) error {
			if err := target.CheckHostKey(key); err != nil {
				return fmt.Errorf("%w: %w", ErrHostKey, err)
			}
			return nil
		},
	}
	session, channels, requests, err := ssh.NewClientConn(watched{conn}, address, config)
	if !abort() {
		err = ctx.Err()
	}
	if err != nil {
		conn.Close()
		return nil, fmt.Errorf("log in to %s: %w", address, err)
	}
	client := &Client{ssh: ssh.NewClient(session, channels, requests), closed: make(chan struct{})}
	go func() {
		_ = client.ssh.Wait() // Callers learn the cause from their own calls.
		close(client.closed)
	}()
	go client.keepAlive()
	return client, nil
}

// watched is a connection that fails when its peer falls silent.
type watched struct{ net.Conn }

func (c watched) Read(p []byte) (int, error) {
	if err := c.SetReadDeadline(time.Now().Add(silenceLimit)); err != nil {
		return 0, err
	}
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
func (c *Client) Close() { c.ssh.Close() }

// Closed reports whether the connection has ended.
func (c *Client) Closed() bool {
	select {
	case <-c.closed:
		return true
	default:
		return false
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

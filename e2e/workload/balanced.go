package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
)

// serveBehindBalancer answers with the pod's node: on TCP 8081 to a PROXY header
// with the client that it names, and on UDP 8082 to any datagram.
func serveBehindBalancer(ctx context.Context, node string) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", ":8081")
	if err != nil {
		return err
	}
	datagrams, err := new(net.ListenConfig).ListenPacket(ctx, "udp", ":8082")
	if err != nil {
		return err
	}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				fmt.Fprintln(conn, node, proxiedClient(bufio.NewReader(conn)))
			}()
		}
	}()
	go func() {
		buffer := make([]byte, 2048)
		for _, from, err := datagrams.ReadFrom(buffer); err == nil; _, from, err = datagrams.ReadFrom(buffer) {
			_, _ = datagrams.WriteTo([]byte(node), from) // A datagram may be lost.
		}
	}()
	return nil
}

// proxiedClient is as in "v2 192.0.2.1".
func proxiedClient(in *bufio.Reader) string {
	head, _ := in.Peek(16)
	if !bytes.HasPrefix(head, []byte("\r\n\r\n\x00\r\nQUIT\n\x21")) || len(head) < 16 {
		line, _ := in.ReadString('\n')
		if words := strings.Fields(line); len(words) == 6 && words[0] == "PROXY" {
			return "v1 " + words[2]
		}
		return "none"
	}
	size, whole := map[byte]int{0x11: 4, 0x21: 16}[head[13]], make([]byte, 16+int(head[14])<<8+int(head[15]))
	if _, err := io.ReadFull(in, whole); err != nil || len(whole) < 16+size {
		return "none"
	}
	client, _ := netip.AddrFromSlice(whole[16 : 16+size])
	return "v2 " + client.String()
}

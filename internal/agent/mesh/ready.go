//go:build linux

package mesh

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/atoll-project/atoll/internal/nodedoc"
	"github.com/atoll-project/atoll/internal/wait"
)

const probeLimit = 2 * time.Second

func apiClient() (*http.Client, error) {
	ca, err := os.ReadFile(nodedoc.CAPath)
	roots := x509.NewCertPool()
	if err != nil || !roots.AppendCertsFromPEM(ca) {
		return nil, fmt.Errorf("%s is missing or damaged; the agent restores it", nodedoc.CAPath)
	}
	return &http.Client{Timeout: probeLimit, Transport: &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12},
		IdleConnTimeout: time.Minute,
	}}, nil
}

func probe(ctx context.Context, client *http.Client, address string) error {
	return get(ctx, client, "https://"+address+"/readyz")
}

// CheckHealth asks a unit's health URL, trusting the cluster's CA alone.
func CheckHealth(ctx context.Context, url string) error {
	client, err := apiClient()
	if err != nil {
		return err
	}
	return get(ctx, client, url)
}

func get(ctx context.Context, client *http.Client, url string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	// Reading to the end keeps the connection for the next probe.
	_, _ = io.Copy(io.Discard, response.Body)
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("it answers %s", response.Status)
	}
	return nil
}

// AwaitAPI waits for the API on a loopback port, but for less than systemd waits for a unit to start.
func AwaitAPI(ctx context.Context, port string) error {
	client, err := apiClient()
	if err != nil {
		return err
	}
	address := net.JoinHostPort("127.0.0.1", port)
	return wait.For(ctx, "the API at "+address, time.Minute, func(ctx context.Context) error { return probe(ctx, client, address) })
}

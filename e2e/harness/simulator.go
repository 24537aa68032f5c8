//go:build linux

package harness

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/atoll-project/atoll/internal/sim"
)

// Token has write access to a simulator's first project, or is the password for it.
const Token = "token-of-the-first-project"

// Simulator is a running atoll-sim.
type Simulator struct {
	t   testing.TB
	URL string
}

// Simulate starts atoll-sim with its machines in the cluster's home. It ends after the clusters that are made later.
func (c *Cluster) Simulate(cloud string, args ...string) Simulator {
	c.t.Helper()
	flag := map[string]string{"cloudscale": "--token", "openstack": "--password"}[cloud]
	cmd := exec.CommandContext(c.ctx(), Repo("bin/atoll-sim"), append([]string{cloud, flag, Token, "--home", c.Home}, args...)...)
	cmd.Stderr = os.Stderr
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		c.t.Fatal(err)
	}
	c.t.Cleanup(func() {
		if err := errors.Join(cmd.Process.Signal(syscall.SIGTERM), cmd.Wait()); err != nil {
			c.t.Errorf("atoll-sim: %v", err)
		}
	})
	line, err := bufio.NewReader(out).ReadString('\n')
	if err != nil {
		c.t.Fatalf("atoll-sim never listened: %v", err)
	}
	return Simulator{c.t, strings.TrimSpace(strings.TrimPrefix(line, "listening on "))}
}

// Call makes a request that must succeed, and returns the answer.
func (s Simulator) Call(method, path, body string) []byte {
	s.t.Helper()
	request, _ := http.NewRequestWithContext(context.WithoutCancel(s.t.Context()), method, s.URL+path, bytes.NewReader([]byte(body)))
	request.Header.Set("Authorization", "Bearer "+Token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		s.t.Fatal(err)
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode/100 != 2 {
		s.t.Fatalf("%s %s: %s: %s %v", method, path, response.Status, answer, err)
	}
	return answer
}

// SetFaults replaces those in force.
func (s Simulator) SetFaults(faults sim.Faults) {
	body, _ := json.Marshal(faults)
	s.Call(http.MethodPut, sim.FaultsPath, string(body))
}

// Count returns the requests that a function causes.
func (s Simulator) Count(run func()) sim.Requests {
	s.Call(http.MethodDelete, sim.RequestsPath, "")
	run()
	return s.Requests()
}

// Requests counts those since the last Count began.
func (s Simulator) Requests() (requests sim.Requests) {
	if err := json.Unmarshal(s.Call(http.MethodGet, sim.RequestsPath, ""), &requests); err != nil {
		s.t.Fatal(err)
	}
	return requests
}

//go:build linux

package harness

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// Result is how a command ended.
type Result struct {
	Stdout, Stderr string
	Code           int
}

func (r Result) String() string {
	return fmt.Sprintf("exit status %d\n%s%s", r.Code, r.Stdout, r.Stderr)
}

// Err is nil for a command that succeeded.
func (r Result) Err() error {
	if r.Code == 0 {
		return nil
	}
	return fmt.Errorf("%s", r)
}

func (c *Cluster) command(program string, args []string) *exec.Cmd {
	cmd := exec.CommandContext(c.ctx(), Repo("bin/"+program), args...)
	cmd.Dir = c.Dir
	cmd.Env = append(os.Environ(), "ATOLL_HOME="+c.Home, "KUBECONFIG="+filepath.Join(c.Dir, "kubeconfig"), "KUBECACHEDIR="+filepath.Join(c.Dir, ".kube"))
	cmd.Env = append(cmd.Env, c.Env...)
	return cmd
}

func (c *Cluster) run(program string, args []string) Result {
	var stdout, stderr bytes.Buffer
	cmd := c.command(program, args)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if _, isTest := c.t.(*testing.T); isTest && program == "atoll" && slices.Contains(args, "--yes") {
		defer func() { c.t.Logf("atoll %s\n%s", strings.Join(args, " "), stderr.String()) }()
	}
	if err := cmd.Run(); cmd.ProcessState == nil {
		return Result{Stderr: err.Error(), Code: -1}
	}
	return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

func (c *Cluster) must(program string, args []string) string {
	c.t.Helper()
	r := c.run(program, args)
	if r.Code != 0 {
		c.t.Fatalf("%s %q: %s", program, args, r)
	}
	return r.Stdout
}

// Run runs atoll, which may fail.
func (c *Cluster) Run(args ...string) Result { return c.run("atoll", args) }

// Atoll runs atoll, which must succeed, and returns its output.
func (c *Cluster) Atoll(args ...string) string {
	c.t.Helper()
	return c.must("atoll", args)
}

// Refused runs atoll, which must exit with 1 and say why.
func (c *Cluster) Refused(why string, args ...string) {
	c.t.Helper()
	if r := c.Run(args...); r.Code != 1 || !strings.Contains(r.Stderr, why) {
		c.t.Fatalf("atoll %q should fail with %q: %s", args, why, r)
	}
}

// TryKubectl runs kubectl, which may fail, with the kubeconfig that Login wrote.
func (c *Cluster) TryKubectl(args ...string) Result { return c.run("kubectl", args) }

// Kubectl runs kubectl, which must succeed, and returns its output.
func (c *Cluster) Kubectl(args ...string) string {
	c.t.Helper()
	return c.must("kubectl", args)
}

// Login gets a kubeconfig.
func (c *Cluster) Login() {
	c.t.Helper()
	c.Atoll("kubeconfig", "--merge", "kubeconfig")
}

// SSH runs a script on a machine, which must succeed, and returns its output.
func (c *Cluster) SSH(machine, script string) string {
	c.t.Helper()
	return strings.TrimSpace(c.Atoll("machine", "ssh", machine, "--", script))
}

// Follow runs atoll and gives each line of its progress to a function, which may signal the process.
func (c *Cluster) Follow(each func(line string, atoll *os.Process), args ...string) Result {
	c.t.Helper()
	var stdout, stderr bytes.Buffer
	cmd := c.command("atoll", args)
	cmd.Stdout = &stdout
	pipe, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		c.t.Fatal(err)
	}
	for lines := bufio.NewScanner(pipe); lines.Scan(); {
		fmt.Fprintln(&stderr, lines.Text())
		each(lines.Text(), cmd.Process)
	}
	_ = cmd.Wait() // The exit code says it all.
	return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// Start runs atoll until the test ends, when it must stop cleanly.
func (c *Cluster) Start(args ...string) {
	c.t.Helper()
	var stderr bytes.Buffer
	cmd := c.command("atoll", args)
	if cmd.Stderr = &stderr; cmd.Start() != nil {
		c.t.Fatalf("atoll %q did not start", args)
	}
	c.t.Cleanup(func() {
		if err := errors.Join(cmd.Process.Signal(os.Interrupt), cmd.Wait()); err != nil || c.t.Failed() {
			c.t.Errorf("atoll %q: %v\n%s", args, err, &stderr)
		}
	})
}

// SignalAt runs atoll and signals it at the first line of progress that has a text.
func (c *Cluster) SignalAt(text string, signal os.Signal, args ...string) Result {
	c.t.Helper()
	sent := false
	r := c.Follow(func(line string, atoll *os.Process) {
		if !sent && strings.Contains(line, text) {
			sent = atoll.Signal(signal) == nil
		}
	}, args...)
	if !sent {
		c.t.Fatalf("atoll %q never said %q: %s", args, text, r)
	}
	return r
}

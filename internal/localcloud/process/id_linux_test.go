package process

import (
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"
)

func TestIDTellsProcessesWithOnePIDApart(t *testing.T) {
	cmd := exec.CommandContext(t.Context(), "sleep", "600")
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	id, err := Identify(cmd.Process.Pid)
	if err != nil || !id.Alive() {
		t.Fatalf("Identify = %+v, %v; want a live process", id, err)
	}
	for _, other := range []ID{{}, {PID: id.PID, Start: id.Start - 1, Boot: id.Boot}, {PID: id.PID, Start: id.Start, Boot: "earlier"}} {
		if err := other.Signal(os.Kill); err != nil || other.Alive() {
			t.Errorf("%+v: Signal = %v, Alive = %t", other, err, other.Alive())
		}
	}
	if err := id.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	if err := cmd.Wait(); err == nil || err.Error() != "signal: terminated" {
		t.Errorf("the process ended with %v, want only its own ID's signal", err)
	}
	if err := id.Wait(t.Context(), "sleep", time.Minute); err != nil {
		t.Error(err)
	}
}

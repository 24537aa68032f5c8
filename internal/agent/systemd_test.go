//go:build linux

package agent

import "testing"

func TestAFailingUnitIsQuotedUpToItsLastRestart(t *testing.T) {
	const failure, restart = "a.service: Failed with result 'exit-code'.\nunknown flag", "\na.service: Scheduled restart job, restart counter is at 3.\n"
	for text, want := range map[string]string{
		failure + restart + failure + restart + "Usage:": failure + restart + failure,
		"Started a.service": "Started a.service",
	} {
		if got := upToLastRestart(text); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

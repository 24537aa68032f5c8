//go:build linux

package agent

import "testing"

func TestAFailingUnitIsQuotedUpToItsLastFailure(t *testing.T) {
	const failure = "unknown flag\na.service: Failed with result 'exit-code'."
	for text, want := range map[string]string{
		failure + "\nStarted a.service\n" + failure + "\nStarted a.service\nUsage:": failure + "\nStarted a.service\n" + failure,
		"Started a.service": "Started a.service",
	} {
		if got := upToLastFailure(text); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

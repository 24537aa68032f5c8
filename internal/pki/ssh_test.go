package pki

import (
	"testing"

	"golang.org/x/crypto/ssh"
)

func TestAHostKeyCountsOnlyForItsServerAndCluster(t *testing.T) {
	ours, theirs := SSHSeed("ours"), SSHSeed("theirs")
	_, bare, err := ours.ThrowawayHostKey("demo-1")
	if err != nil {
		t.Fatal(err)
	}
	signed, err := ours.SignHostKey(string(ssh.MarshalAuthorizedKey(bare)), "server-1")
	if err != nil {
		t.Fatal(err)
	}
	cert, _, _, _, err := ssh.ParseAuthorizedKey([]byte(signed))
	if err != nil {
		t.Fatal(err)
	}
	if err := ours.CheckHostKey(cert, "server-1"); err != nil {
		t.Error(err)
	}
	for name, err := range map[string]error{
		"another server at the address": ours.CheckHostKey(cert, "server-2"),
		"another cluster":               theirs.CheckHostKey(cert, "server-1"),
		"the throwaway key":             ours.CheckHostKey(bare, "server-1"),
	} {
		if err == nil {
			t.Errorf("%s was accepted", name)
		}
	}
}

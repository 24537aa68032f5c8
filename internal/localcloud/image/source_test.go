package image

import (
	"slices"
	"testing"
)

func TestDebianMirrorIsNeverAVendorsOrUbuntus(t *testing.T) {
	const others = `noble main http://mirror.test/ubuntu/
bookworm stable https://vendor.test/linux/debian/
bookworm main https://vendor.test/apt/
bookworm-security main http://mirror.test/debian-security/
bookworm main file:/srv/debian/
`
	if got := debianMirror(others); got != "" {
		t.Errorf("with no Debian archive: got %q", got)
	}
	if got := debianMirror(others + "bookworm main http://mirror.test/debian/\n"); got != "http://mirror.test/debian" {
		t.Errorf("got %q", got)
	}
}

func TestOnlyDownloadSettingsAreCopied(t *testing.T) {
	got := downloadOptions("Acquire::http \"\";\nAcquire::http::Proxy \"http://proxy.test:3128\";\nAcquire::https::Proxy \"\";\nAcquire::GzipIndexes \"true\";\n")
	if want := []string{`Acquire::http::Proxy "http://proxy.test:3128"`}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

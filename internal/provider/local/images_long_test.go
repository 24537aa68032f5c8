//go:build linux && long

package local_test

// moreImages take minutes to build.
func moreImages() []string { return []string{"debian-13-minimal", "debian-13"} }

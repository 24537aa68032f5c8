//go:build linux && !long

package local_test

func moreImages() []string { return nil }

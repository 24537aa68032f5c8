//go:build linux && !long

package e2e

func longSpecs() []string { return nil }

func (*controlled) longParts() []part { return nil }

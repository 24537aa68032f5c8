//go:build linux && !long

package openstack

import "testing"

func addLongTests(map[string]func(*testing.T, *project)) {}

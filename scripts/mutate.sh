#!/bin/sh
# Shows that the simulated histories can fail: it breaks one safeguard at a time,
# in a build overlay, and expects them to notice.
set -eu
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

mutate() {
	name=$1 file=$2 edit=$3
	sed "$edit" "$file" >"$work/broken.go"
	if cmp -s "$file" "$work/broken.go"; then
		echo "$name: the edit no longer fits $file" >&2
		exit 1
	fi
	printf '{"Replace": {"%s": "%s"}}' "$PWD/$file" "$work/broken.go" >"$work/overlay.json"
	go test -overlay "$work/overlay.json" -c -o "$work/test" ./internal/simulation
	if "$work/test" -test.run TestHistories -rapid.checks=5000 -rapid.seed=1 -rapid.shrinktime=1s >"$work/log" 2>&1; then
		echo "$name: NOT CAUGHT" >&2
		exit 1
	fi
	echo "$name: caught, $(grep -o -m1 'failed after [0-9]* tests' "$work/log"): $(sed -n 's/.*VIOLATION: //p' "$work/log" | head -n 1)"
}

mutate "quorum guard" internal/plan/guard.go 's/^func (r \*round) may\(Disrupt\|Mend\)(m \*machine) bool {$/& if true { return true };/'
mutate "ownership check" internal/world/cloud_facts.go 's/owner.ClusterID == id {/owner.ClusterName == f.ClusterName {/'
mutate "unknown is not absent" internal/engine/observe.go 's/listed.Inventory, err = e.Providers/listed.Inventory, _ = e.Providers/'

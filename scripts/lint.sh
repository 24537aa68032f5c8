#!/bin/sh
# Runs the pinned golangci-lint, which it installs in the user's cache on first use.
set -eu
version=2.12.2
dir=${XDG_CACHE_HOME:-$HOME/.cache}/atoll-lint/$version

if [ ! -x "$dir/bin/golangci-lint" ]; then
	# conda-forge has it built; building it takes minutes.
	if command -v micromamba >/dev/null; then
		micromamba create --quiet --yes --prefix "$dir" --channel conda-forge "golangci-lint=$version"
	else
		GOBIN=$dir/bin go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$version"
	fi
fi
# Cached findings hold absolute paths, so those of another checkout would be reported here.
GOLANGCI_LINT_CACHE=$dir/findings/$(pwd -P | cksum | cut -d' ' -f1)
export GOLANGCI_LINT_CACHE
exec "$dir/bin/golangci-lint" run "$@"

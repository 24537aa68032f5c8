#!/bin/sh
# Installs what the host needs to build machine images and to run the demo and the tests.
set -eu

if [ "$(uname -s)" != Linux ] || [ "$(id -u)" != 0 ]; then
	echo "This boots machines on the host, so it needs Linux and root: sudo env \"PATH=\$PATH\" make ..." >&2
	exit 1
fi
if ! command -v go >/dev/null; then
	echo "Go is not on PATH: install Go 1.26 or newer from https://go.dev/dl" >&2
	exit 1
fi

missing=
need() { [ -e "$1" ] || PATH=$PATH:/usr/sbin:/sbin command -v "$1" >/dev/null || missing="$missing $2"; }
need mmdebstrap mmdebstrap
need /usr/share/keyrings/debian-archive-keyring.gpg debian-archive-keyring
need nft nftables
need ip iproute2
need mkfs.ext4 e2fsprogs
if [ "${1:-}" = tests ]; then
	need knotd knot
	need git git
	need sshd openssh-server
fi
[ -z "$missing" ] && exit 0

if ! command -v apt-get >/dev/null; then
	echo "Install these with the host's package manager, then run make again:$missing" >&2
	exit 1
fi
echo "Installing$missing"
# A broken third-party source must not stop the packages that come from the distribution.
apt-get update -qq || true
# shellcheck disable=SC2086
DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends -o DPkg::Lock::Timeout=600 $missing >/dev/null
# The tests start their own Knot and sshd, and those of the packages must not open the host's ports.
case "$missing" in *openssh-server*) systemctl disable --now ssh 2>/dev/null || true ;; esac
case "$missing" in *knot*) systemctl disable --now knot 2>/dev/null || true ;; esac

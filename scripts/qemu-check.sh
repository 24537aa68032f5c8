#!/bin/bash
# Checks Atoll on a kernel with WireGuard and pure cgroup v2, whatever this host has.
#
# It boots Debian 12's kernel and systemd under QEMU, emulated and with no network
# card. In that guest it applies a local cluster of two machines, and checks that
#   - each machine has the kernel's WireGuard and cgroup v2,
#   - an answer larger than the MTU crosses the mesh, by a Service's DNS name,
#   - the plan is then empty, and destroy leaves nothing behind.
# Nothing loads a module for the cluster, so autoloading is checked too.
#
# Usage: scripts/qemu-check.sh      The last line is PASS or FAIL; only PASS exits 0.
#
# Needs root on an amd64 Debian 12 host with current apt lists; go, jq, kmod,
# e2fsprogs and qemu-system-x86; what "atoll fetch" needs for the source
# "packages"; 5 GB of memory and 6 GB in TMPDIR. It is too slow for CI.
#
# QEMU_LIMIT (90m) is the guest's deadline; times that it prints are by its own clock.
# Emulation can outlast Atoll's deadlines, so apply gets APPLY_RUNS (4) runs.
set -euo pipefail

say() { printf '== %s [%ds]\n' "$*" "$SECONDS"; }

fail() {
	echo "FAIL: $*"
	exit 1
}

# The host's half.

host() {
	local tool
	[[ $EUID == 0 ]] || fail "the guest's files must belong to root; run this as root"
	for tool in go jq depmod mke2fs apt-get qemu-system-x86_64; do
		command -v "$tool" >/dev/null || fail "$tool is missing; see the top of $0"
	done
	cd "$(dirname "$script")/.."
	export ATOLL_CACHE=${ATOLL_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/atoll}
	work=$(mktemp -d -t atoll-qemu.XXXXXX)
	trap 'rm -rf "$work"' EXIT
	root=$work/root

	say "Building Atoll and the workload"
	build_payload "$work/check"
	say "Making the guest's disk"
	build_root
	add_kernel
	mke2fs -q -t ext4 -d "$root" "$work/disk" 12G >/dev/null
	rm -rf "$root"
	say "Booting; a root shell listens on $work/shell"
	boot | tee "$work/console" || fail "QEMU failed, or ran past QEMU_LIMIT"
	grep -q '^PASS' "$work/console" || fail "the guest did not pass; its output is above"
	echo PASS
}

build_payload() {
	local dir=$1
	mkdir -p "$dir"
	go build -o "$dir/" ./cmd/atoll
	CGO_ENABLED=0 go build -trimpath -o "$dir/" ./cmd/atoll-agent ./e2e/workload
	go run ./e2e/packimage atoll.invalid/workload:1 "$dir/workload" >"$dir/workload.tar"
	cp e2e/workload/hello.yaml "$dir/"
	install "$script" "$dir/qemu-check.sh"
	cat >"$dir/cluster.yaml" <<-END
		apiVersion: atoll/v1
		kind: Cluster
		name: qemu
		kubernetes: {version: 1.34.3}
		downloads: {source: packages}
		providers:
		  here: {local: {}}
		pools:
		  control: {provider: here, role: control-plane, count: 1}
		  workers: {provider: here, count: 1}
	END
	"$dir/atoll" fetch -f "$dir/cluster.yaml" -o json >"$work/fetched.json"
	install "$(jq -r '.[] | select(.name == "kubectl").path' "$work/fetched.json")" "$dir/kubectl"
}

# build_root starts from the machines' own image, and adds a cache that holds all they need.
build_root() {
	local image cache=$root/check/cache
	image=$(printf '%s\n' "$ATOLL_CACHE"/local-images/debian-12-amd64-r*[0-9] | sort -V | tail -n 1)
	[[ -d $image ]] || fail "atoll fetch left no debian-12 image in $ATOLL_CACHE/local-images"
	cp -a "$image" "$root"
	mv "$work/check" "$root/check"
	mkdir -p "$cache/downloads/blobs" "$cache/local-images"
	cp -a "$image" "$cache/local-images/"
	cp -a "$ATOLL_CACHE/downloads/index" "$cache/downloads/"
	jq -r '.[].path' "$work/fetched.json" | xargs -d '\n' cp -a -t "$cache/downloads/blobs"

	touch "$root/etc/cloud/cloud-init.disabled"
	# Timers would start processes and cgroups that look like leftovers.
	ln -s /dev/null "$root/etc/systemd/system/timers.target"
	cat >"$root/etc/systemd/system/check.service" <<-END
		[Unit]
		SuccessAction=poweroff-immediate
		FailureAction=poweroff-immediate
		[Service]
		Type=oneshot
		Environment=HOME=/root ATOLL_CACHE=/check/cache APPLY_RUNS=${APPLY_RUNS:-4}
		# Through a pipe, Atoll prints plain lines.
		ExecStart=/bin/sh -c '/check/qemu-check.sh guest 2>&1 | cat'
		StandardOutput=file:/dev/ttyS0
	END
}

# add_kernel unpacks the kernel's modules into the root, and makes an initramfs that mounts it.
add_kernel() {
	local package release deb unpacked=$work/unpacked initramfs=$work/initramfs
	package=$(apt-cache depends linux-image-amd64 | awk '$1 == "Depends:" {print $2}')
	release=${package#linux-image-}
	(cd "$work" && apt-get -qq -o APT::Sandbox::User=root download "$package" busybox-static)
	for deb in "$work"/*.deb; do dpkg-deb -x "$deb" "$unpacked"; done
	mv "$unpacked/boot/vmlinuz-$release" "$work/kernel"
	mkdir -p "$root/usr/lib/modules" "$initramfs"/{dev,root}
	mv "$unpacked/lib/modules/$release" "$root/usr/lib/modules/"
	depmod -b "$root" "$release"

	cp "$unpacked/bin/busybox" "$initramfs/"
	{
		echo '#!/busybox sh'
		modprobe -d "$root" -S "$release" --show-depends -a virtio_pci virtio_blk crc32c_generic ext4 |
			awk '$1 == "insmod" && !seen[$2]++ {print $2}' |
			while read -r module; do
				cp "$module" "$initramfs/"
				echo "/busybox insmod /${module##*/}"
			done
		echo '/busybox mount -t devtmpfs dev /dev'
		echo '/busybox mount -t ext4 /dev/vda /root'
		echo 'exec /busybox switch_root /root /sbin/init'
	} >"$initramfs/init"
	chmod +x "$initramfs/init"
	(cd "$initramfs" && find . | ./busybox cpio -o -H newc >"$work/initrd")
}

# boot ties the guest's clock to the instructions it runs. By the real clock, one
# emulated CPU is so slow that the API server gives up on its own start.
boot() {
	local options=(
		console=ttyS0 quiet panic=-1 mitigations=off norandmaps cgroup_no_v1=all
		systemd.unit=check.service systemd.show_status=0 systemd.firstboot=0 systemd.debug_shell=ttyS1
	)
	timeout --foreground "${QEMU_LIMIT:-90m}" nice -n 19 qemu-system-x86_64 \
		-accel tcg -icount shift=0,sleep=off -cpu Westmere,+rdrand -smp 1 -m 4096 \
		-nodefaults -nic none -display none -no-reboot \
		-serial stdio -serial "unix:$work/shell,server=on,wait=off" \
		-drive "file=$work/disk,format=raw,if=virtio,cache=unsafe" \
		-kernel "$work/kernel" -initrd "$work/initrd" -append "${options[*]}" </dev/null
}

# The guest's half.

guest() {
	cd /check
	export PATH=/check:$PATH KUBECONFIG=/check/kubeconfig
	trap 'echo "FAIL: line $LINENO: $BASH_COMMAND"' ERR
	set -E
	trap '(($? == 0)) || diagnose' EXIT

	say "Linux $(uname -r)"
	expect "the guest's PID 1" systemd "$(cat /proc/1/comm)"
	expect "the guest's /sys/fs/cgroup" cgroup2fs "$(stat -fc %T /sys/fs/cgroup)"
	inventory >inventory.before
	modules >modules.before

	apply
	check_machines
	check_traffic
	say "Planning"
	atoll plan --exit-code
	echo "modules that the kernel loaded on demand: $(modules | comm -13 modules.before - | xargs)"

	say "Destroying"
	atoll destroy --yes
	inventory >inventory.after
	diff inventory.before inventory.after || fail "destroy left the guest changed, as shown above"
	expect "firewall tables left" "" "$(nft list tables)"
	echo "ok: cgroups, links, mounts and processes are as before apply"
	echo "PASS, after $runs run(s) of apply and ${SECONDS}s"
}

expect() {
	local what=$1 want=$2 got=$3
	[[ $got == "$want" ]] || fail "$what: got '$got', want '$want'"
	echo "ok: $what: ${got:-none}"
}

modules() { cut -d ' ' -f 1 /proc/modules | sort; }

# inventory lists what a cluster could leave behind, but not the kernel's threads or this script.
inventory() {
	find /sys/fs/cgroup -type d | sort | sed 's/^/cgroup /'
	ip -br link | sed 's/^/link /'
	findmnt -rno TARGET | sed 's/^/mount /'
	ps -N -p 2 --ppid 2,$$ -o pid=,comm= | sed 's/^/process /'
}

apply() {
	for ((runs = 1; runs <= APPLY_RUNS; runs++)); do
		say "Applying, run $runs"
		if atoll apply --yes; then return; fi
	done
	fail "apply failed $APPLY_RUNS times"
}

on() { atoll machine ssh "$1" -- "$2"; }

check_machines() {
	local machine link
	say "Checking the machines"
	atoll kubeconfig >"$KUBECONFIG"
	kubectl get nodes -o wide
	control=$(kubectl get nodes -l atoll/pool=control -o 'jsonpath={.items[0].metadata.name}')
	worker=$(kubectl get nodes -l atoll/pool=workers -o 'jsonpath={.items[0].metadata.name}')
	for machine in "$control" "$worker"; do
		link=$(on "$machine" 'ip -details link show atoll0')
		echo "$link"
		expect "the kind of atoll0 on $machine" wireguard "$(awk 'NR == 3 {print $1}' <<<"$link")"
		expect "/sys/fs/cgroup on $machine" cgroup2fs "$(on "$machine" 'stat -fc %T /sys/fs/cgroup')"
	done
}

check_traffic() {
	local size=200000 counter='cat /sys/class/net/atoll0/statistics/rx_bytes' before after
	say "Starting the workload"
	atoll image load workload.tar
	kubectl apply -f hello.yaml
	# Naming the node gets round the control plane's taint.
	kubectl run client --image atoll.invalid/workload:1 --overrides "{\"spec\": {\"nodeName\": \"$control\"}}" -- serve
	kubectl rollout status deployment/hello --timeout 10m
	kubectl wait --for condition=Ready pod/client --timeout 10m
	kubectl get pods -A -o wide
	expect "the servers' nodes" "$worker $worker" "$(kubectl get pods -l app=hello -o 'jsonpath={.items[*].spec.nodeName}')"

	say "Waiting for the Service to reach the client's node"
	local deadline=$((SECONDS + 300)) url=http://hello.default.svc.cluster.local
	until kubectl exec client -- /workload get "$url/"; do
		((SECONDS < deadline)) || fail "$url gave no answer in 5 minutes"
	done
	before=$(on "$control" "$counter")
	kubectl exec client -- /workload get "$url/bytes/$size" >answer
	after=$(on "$control" "$counter")
	expect "bytes from $url" "$size" "$(wc -c <answer)"
	((after - before >= size)) || fail "atoll0 on $control received only $((after - before)) bytes, so the answer went round the mesh"
	echo "ok: atoll0 on $control received $((after - before)) bytes meanwhile"
}

diagnose() {
	local journal
	trap - ERR
	set +e
	say "What the guest can tell"
	atoll status
	echo "modules: $(modules | xargs)"
	dmesg | tail -n 20
	for journal in $(pgrep -x systemd-journal); do
		nsenter -a -t "$journal" journalctl --no-pager -n 40
	done
}

script=$(realpath "$0")
case ${1:-} in
"") host ;;
guest) guest ;;
*) fail "usage: $0" ;;
esac

#!/usr/bin/env bash
# Runs test/guest in an emulated Debian machine with cgroup v2 and systemd, which has no
# network, and fails if any test skips. It needs root, and installs Debian's QEMU and
# mmdebstrap if they are missing. The machine's packages stay in bin/guest.
#
# Usage: hack/test-guest.sh [flags of the test program, such as -test.run=Doctor]
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
packages=systemd,systemd-sysv,dbus,udev,kmod,runc,iproute2,containernetworking-plugins,busybox-static,linux-image-cloud-amd64
debian=$PWD/bin/guest/debian
limit=40m

install_programs() {
	command -v qemu-system-x86_64 >/dev/null && command -v mmdebstrap >/dev/null && return
	if ! command -v apt-get >/dev/null; then
		echo "cannot install QEMU and mmdebstrap: this needs apt-get" >&2
		return 1
	fi
	# A source that is down may not be needed. If it is, the install fails.
	apt-get -qq update || echo "some apt sources did not answer" >&2
	DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends qemu-system-x86 mmdebstrap debian-archive-keyring e2fsprogs
}

fetch_debian() {
	[[ -d $debian ]] && return
	rm -rf --one-file-system "$debian.new"
	mkdir -p "${debian%/*}"
	mmdebstrap --quiet --variant=apt --include=$packages bookworm "$debian.new"
	mv "$debian.new" "$debian"
}

# add_programs puts into a root what the tests run, and the unit that runs them.
add_programs() {
	local programs=$1/usr/local/bin
	CGO_ENABLED=0 go build -o "$programs/" ./cmd/plegctl ./examples/cgroupnames
	CGO_ENABLED=0 go test -c -o "$programs/guest.test" ./test/guest
	if [[ -n ${PLEGKIT_KUBELET:-} ]]; then
		cp "$PLEGKIT_KUBELET" "$programs/kubelet"
	else
		GOFLAGS="-buildvcs=false -trimpath" go -C kubelet run ./cmd/build-kubelet -o "$programs/kubelet"
	fi
	cp bin/containerd/* "$programs/"
	install test/realnode/runc.sh "$programs/runc"
	cp test/guest/tests.service "$1/etc/systemd/system/"
	echo "FLAGS=${*:2}" >"$1/etc/default/tests"
}

if [[ $(uname -m) != x86_64 || $EUID != 0 ]]; then
	echo "these tests need root on an x86-64 machine" >&2
	exit 1
fi
install_programs
fetch_debian
hack/tools.sh node

scratch=$(mktemp -d "${debian%/*}/run.XXXXXX")
trap 'rm -rf "$scratch"' EXIT
cp --archive --link "$debian" "$scratch/root"
add_programs "$scratch/root" "$@"
mkfs.ext4 -q -d "$scratch/root" "$scratch/disk" 4G

# Emulated, a second CPU or a newer model can hang the boot.
timeout $limit qemu-system-x86_64 -accel tcg -cpu qemu64 -smp 1 -m 3072 -nic none -no-reboot -display none -monitor none \
	-kernel "$debian"/boot/vmlinuz-* -initrd "$debian"/boot/initrd.img-* \
	-append "root=/dev/vda rw console=ttyS0 panic=-1 systemd.show_status=0 systemd.unit=tests.service" \
	-drive "file=$scratch/disk,format=raw,if=virtio,cache=unsafe" \
	-serial "file:$scratch/console.log" -serial stdio </dev/null | sed -u 's/\r$//' | tee "$scratch/test.log" || true

if ! grep -qx PASS "$scratch/test.log" || ! grep -qE '^--- PASS' "$scratch/test.log" || grep -qE '^ *--- SKIP' "$scratch/test.log"; then
	tail -n 30 "$scratch/console.log" >&2
	echo "a test failed or was skipped, or none ran" >&2
	exit 1
fi

#!/usr/bin/env bash
# Puts the programs that the checks need under bin/, and installs nothing.
#
# Usage: hack/tools.sh node|golangci-lint|apidiff|promtool...
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
bin=$PWD/bin

# debian_apt runs apt-get on Debian 12's archive with state of its own, so that
# every apt-based host gets the same versions, containerd 1.6 among them.
debian_apt() {
	apt-get -qq \
		-o Dir::Etc::SourceList="$bin/apt/sources.list" -o Dir::Etc::SourceParts=/dev/null \
		-o Dir::State::Lists="$bin/apt/lists" -o Dir::Cache="$bin/apt/cache" \
		-o Acquire::Languages=none -o Acquire::Retries=3 -o APT::Sandbox::User="$(id -un)" "$@"
}

# unpack_debian unpacks each package into bin/debian/PACKAGE. No maintainer
# script runs, so no service starts.
unpack_debian() {
	local keyring=/usr/share/keyrings/debian-archive-keyring.gpg package updated=
	for package; do
		[[ -d $bin/debian/$package ]] && continue
		if ! command -v apt-get >/dev/null || [[ ! -f $keyring ]]; then
			echo "cannot fetch $package: this needs apt-get and the package debian-archive-keyring" >&2
			return 1
		fi
		if [[ -z $updated ]]; then
			rm -rf "$bin/apt"
			mkdir -p "$bin/apt/lists/partial" "$bin/apt/cache" "$bin/debian"
			echo "deb [signed-by=$keyring] http://deb.debian.org/debian bookworm main" >"$bin/apt/sources.list"
			debian_apt update
			updated=yes
		fi
		(cd "$bin/apt" && debian_apt download "$package")
		dpkg-deb -x "$bin/apt/${package}_"*.deb "$bin/apt/$package"
		mv "$bin/apt/$package" "$bin/debian/$package"
	done
	rm -rf "$bin/apt"
}

for tool; do
	case $tool in
	node)
		CGO_ENABLED=0 go -C hack/tools/containerd build -tags no_btrfs,no_devmapper,no_zfs -o "$bin/containerd/" tool
		unpack_debian runc containernetworking-plugins busybox-static containerd
		;;
	golangci-lint) go -C hack/tools/golangci-lint build -o "$bin/" tool ;;
	apidiff) go -C hack/tools/apidiff build -o "$bin/" . ;;
	promtool)
		unpack_debian prometheus
		ln -sf debian/prometheus/usr/bin/promtool "$bin/promtool"
		;;
	*)
		echo "unknown tool: $tool" >&2
		exit 2
		;;
	esac
done

#!/usr/bin/env bash
# Puts the programs that the checks need under bin/, and installs nothing.
#
# Usage: hack/tools.sh node|patched-containerd|cluster|node-e2e|crictl|golangci-lint|apidiff|promtool...
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
bin=$PWD/bin

# private_apt runs apt-get on the machine's own sources, with state of its own so
# that it needs no root.
private_apt() {
	apt-get -qq \
		-o Dir::State::Lists="$bin/apt/lists" -o Dir::Cache="$bin/apt/cache" \
		-o Acquire::Languages=none -o Acquire::Retries=3 -o APT::Sandbox::User="$(id -un)" "$@"
}

# unpack_debian unpacks each package into bin/debian/PACKAGE. No maintainer
# script runs, so no service starts.
unpack_debian() {
	local package updated=
	for package; do
		[[ -d $bin/debian/$package ]] && continue
		if ! command -v apt-get >/dev/null; then
			echo "cannot fetch $package: this needs apt-get" >&2
			return 1
		fi
		if [[ -z $updated ]]; then
			rm -rf "$bin/apt"
			mkdir -p "$bin/apt/lists/partial" "$bin/apt/cache" "$bin/debian"
			# A source that is down may not be needed. If it is, the download fails.
			private_apt update || echo "some apt sources did not answer" >&2
			updated=yes
		fi
		(cd "$bin/apt" && private_apt download "$package")
		dpkg-deb -x "$bin/apt/${package}_"*.deb "$bin/apt/$package"
		mv "$bin/apt/$package" "$bin/debian/$package"
	done
	rm -rf "$bin/apt"
}

# in_kubernetes runs go in the module that pins Kubernetes' programs, with the
# flags that let it reuse what the kubelet's build has compiled.
in_kubernetes() {
	GOFLAGS="-buildvcs=false -trimpath" go -C hack/tools/kubernetes "$@"
}

# build_containerd builds the programs that hack/tools/NAME pins into bin/NAME. Its
# settings are build-containerd's, so that each reuses what the other has compiled.
build_containerd() {
	CGO_ENABLED=0 go -C "hack/tools/$1" build -trimpath -tags no_btrfs,no_aufs -o "$bin/$1/" tool
}

for tool; do
	case $tool in
	node)
		build_containerd containerd
		build_containerd containerd-2.3
		build_containerd containerd-1.7
		unpack_debian runc containernetworking-plugins busybox-static containerd
		;;
	patched-containerd) go run ./containerd/cmd/build-containerd -o "$bin/containerd-patched" ;;
	cluster)
		in_kubernetes build -ldflags='-s -w' -o "$bin/kubernetes/etcd" go.etcd.io/etcd/server/v3
		in_kubernetes build -ldflags='-s -w' -o "$bin/kubernetes/" k8s.io/kubernetes/cmd/kube-apiserver
		;;
	node-e2e)
		# The specs only wait, so they are not worth optimizing.
		in_kubernetes test -c -vet=off -gcflags='k8s.io/kubernetes/test/...=-N -l -dwarf=false' -ldflags='-s -w' \
			-o "$bin/kubernetes/e2e_node.test" k8s.io/kubernetes/test/e2e_node
		in_kubernetes build -ldflags='-s -w' -o "$bin/kubernetes/" github.com/onsi/ginkgo/v2/ginkgo
		# agnhost runs in an image with no C library. CGO_ENABLED=0 would compile client-go again.
		in_kubernetes build -ldflags='-s -w -linkmode=external -extldflags=-static' -o "$bin/kubernetes/" k8s.io/kubernetes/test/images/agnhost
		;;
	crictl) CGO_ENABLED=0 go -C hack/tools/crictl build -ldflags='-s -w' -o "$bin/" tool ;;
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

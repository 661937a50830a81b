#!/usr/bin/env bash
# Works on the kubelet module as it is for each Kubernetes release that has a folder
# in kubelet/releases, or for those that are named. It writes that module to
# bin/releases/RELEASE, where it stays for a closer look.
#
# Usage: hack/releases.sh ACTION [RELEASE...]
#
#   tidy        brings the folder's go.mod and go.sum up to date
#   check-tidy  fails if they are not
#   lint        runs golangci-lint on the folder's own code
#   test        runs the adapter's tests, and parity with that release's PLEG
#   e2e         runs the cluster tests under that release's kubelets
# shellcheck disable=SC2329 # Actions are called by name.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
root=$PWD
callers_goflags=${GOFLAGS:-}
# With these, the tests and the kubelets share what they compile.
export GOFLAGS="-buildvcs=false -trimpath"

action_tidy() {
	go mod tidy
	cp go.mod go.sum "$1"
	go mod edit -replace=github.com/plegkit/plegkit=../ "$1/go.mod"
}

action_check-tidy() {
	if ! go mod tidy -diff; then
		echo "run hack/releases.sh tidy" >&2
		return 1
	fi
}

action_lint() {
	GOFLAGS=$callers_goflags "$root/hack/tools.sh" golangci-lint
	"$root/bin/golangci-lint" run --allow-parallel-runners --config "$root/.golangci.yml" ./test/stock/...
}

# go vet would analyse all of Kubernetes again.
action_test() {
	go test -vet=off -timeout 20m ./parity ./test/...
}

# The newest release's API server serves older kubelets, as the skew policy allows.
action_e2e() {
	GOFLAGS=$callers_goflags "$root/hack/tools.sh" node cluster
	"$root/hack/test-node.sh" -vet=off -timeout 60m ./e2e
}

action=action_${1:-}
if ! declare -F "$action" >/dev/null; then
	echo "usage: hack/releases.sh tidy|check-tidy|lint|test|e2e [RELEASE...]" >&2
	exit 2
fi
shift
if (($# == 0)); then
	folders=(kubelet/releases/v*)
	set -- "${folders[@]##*/}"
fi

for release; do
	if [[ $release != v1.* || $release == */* || ! -d kubelet/releases/$release ]]; then
		echo "kubelet/releases has no folder \"$release\"" >&2
		exit 2
	fi
	module=$root/bin/releases/$release
	rm -rf "$module"
	go -C kubelet run ./cmd/build-kubelet -kubernetes-version "$release" -write-module "$module"
	(
		cd "$module"
		"$action" "$root/kubelet/releases/$release"
	)
done

#!/usr/bin/env bash
# Adds the adapter to a Kubernetes tree of each release, or of those that are named, by the
# commands in docs/kubelet.md. A local git URL stands in for the public one.
#
# Usage: hack/check-forks.sh [MINOR...]
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
module=github.com/plegkit/plegkit
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# shellcheck disable=SC2016 # The backquotes are Markdown's.
commands=$(sed -n '/^## Your own fork/,/^```$/p' docs/kubelet.md | sed '1,/^```sh$/d; $d')
hack/snapshot.sh "$scratch/plegkit"
# The snapshot must not stay in the machine's module cache, which serves the rest.
GOPROXY=file://$(go env GOMODCACHE)/cache/download,$(go env GOPROXY)
export GOPROXY GOMODCACHE=$scratch/modules
export GOFLAGS="-buildvcs=false -trimpath -modcacherw" GOPRIVATE=$module GIT_ALLOW_PROTOCOL=file
export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0="url.file://$scratch/plegkit.insteadOf" GIT_CONFIG_VALUE_0=https://$module

# unpack copies a published module into a folder.
unpack() {
	go -C "$scratch" mod download "$1"
	mkdir -p "$2"
	cp -r --no-preserve=mode "$GOMODCACHE/$1/." "$2"
}

# make_tree puts Kubernetes' repository together again. Its module lacks the staging
# folder, which is published module by module, and the vendor folder.
make_tree() {
	local staged
	unpack "k8s.io/kubernetes@$1" .
	for staged in $(sed -n 's#^\t\./staging/src/##p' go.work); do
		if grep -qP "^\t$staged v" go.mod; then
			unpack "$staged@v0${1#v1}" "staging/src/$staged"
		else
			go work edit -dropuse "./staging/src/$staged" # A sample, which nothing imports.
		fi
	done
	go work vendor
	git init --quiet .
}

# vendored prints each module that is vendored from elsewhere, with its version.
vendored() { awk '$1 == "#" && !/=>/ { print $2, $3 }' vendor/modules.txt | sort; }

check() (
	local patch=$PWD/kubelet/adapter/patches/$1.patch release
	release=$(sed -n 's/^Made for Kubernetes \(v[0-9.]*[0-9]\).*/\1/p' "$patch")
	echo "Kubernetes $release"
	mkdir "$scratch/$1"
	cd "$scratch/$1"
	make_tree "$release"
	vendored >"$scratch/before"

	MINOR=$1 REVISION=$(git -C "$scratch/plegkit" rev-parse HEAD) bash -euxc "$commands"

	go version -m kubelet | grep -P "^\tdep\t$module/kubelet/adapter\t"
	if grep -F "$scratch" go.mod go.work vendor/modules.txt; then
		echo "the tree has a local path" >&2
		return 1
	fi
	if vendored | comm -23 "$scratch/before" - | grep .; then
		echo "the adapter has changed the versions of the modules above" >&2
		return 1
	fi
	rm -rf "$PWD"
)

if (($# == 0)); then
	patches=(kubelet/adapter/patches/*.patch)
	patches=("${patches[@]##*/}")
	set -- "${patches[@]%.patch}"
fi
for minor; do
	check "$minor"
done

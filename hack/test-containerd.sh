#!/usr/bin/env bash
# Tests containerd's patches, on a copy of its source with containerd/testdata laid
# over it. Without the patch, each of our TestCured tests must fail and each TestKept
# must pass. With it, all tests of the packages that it touches must pass.
#
# Usage: hack/test-containerd.sh [MINOR...]
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
root=$PWD

# With -trimpath, the build cache serves a copy wherever it lies.
go_test() {
	GOWORK=off go test -race -trimpath -buildvcs=false -count=1 -timeout 10m "$@"
}

# copy_source copies the pinned source of a minor release and our tests to a new
# folder, and prints the package that our tests are in.
copy_source() {
	local minor=$1 dir=$2
	local pin=hack/tools/containerd-$minor module=github.com/containerd/containerd/v2 server=internal/cri/server
	[[ -d $pin ]] || pin=hack/tools/containerd
	if [[ $minor == 1.* ]]; then
		module=${module%/v2}
		server=pkg/cri/server
	fi
	go -C "$pin" mod download "$module"
	cp -r "$(go -C "$pin" list -m -f '{{.Dir}}' "$module")" "$dir"
	chmod -R u+w "$dir"
	cp containerd/testdata/{all,"v${minor%%.*}"}/*.go "$dir/$server"
	echo "./$server"
}

# check_unpatched fails unless each of our tests ends as its name says. A test that
# did not compile or run has no result, and so fails the check.
check_unpatched() {
	local server=$1 log=$2 name want
	go_test -v -run '^Test(Cured|Kept)' "$server" >"$log" 2>&1 || true
	while read -r name; do
		want=PASS
		[[ $name == TestKept* ]] || want=FAIL
		if ! grep -- "^--- $want: $name " "$log"; then
			cat "$log"
			echo "$name must $want without the patch" >&2
			return 1
		fi
	done < <(grep -ohE '\bTest(Cured|Kept)\w+' "$server"/plegkit_*_test.go)
}

test_release() (
	local minor=$1 patch=$root/containerd/patches/$1.patch server packages skip=()
	server=$(copy_source "$minor" "$scratch/$minor")
	cd "$scratch/$minor"
	echo "containerd $minor without the patch, where each TestCured must fail:"
	check_unpatched "$server" "$scratch/unpatched.log"

	echo "containerd $minor with the patch:"
	# Inside some other repository, git apply would skip the patch without a word.
	GIT_DIR=/dev/null git apply "$patch"
	mapfile -t packages < <(sed -n 's|^+++ b/\(.*\)/[^/]*$|./\1|p' "$patch" | sort -u)
	# This test of 2.3's needs cgroup v2, with the patch or without.
	if [[ $minor == 2.3 && ! -e /sys/fs/cgroup/cgroup.controllers ]]; then
		echo "skipping TestCgroupNamespace, as this host has cgroup v1"
		skip=(-skip '^TestCgroupNamespace$')
	fi
	go_test "${skip[@]}" "${packages[@]}"
)

known=$(basename -s .patch containerd/patches/*.patch)
for minor; do
	if ! grep -qxF -- "$minor" <<<"$known"; then
		echo "there is no patch for containerd \"$minor\": choose from ${known//$'\n'/ }" >&2
		exit 2
	fi
done
# shellcheck disable=SC2086 # One argument for each release.
(($# > 0)) || set -- $known

shopt -s inherit_errexit
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
for minor; do
	test_release "$minor"
done

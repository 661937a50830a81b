#!/usr/bin/env bash
# Checks that the root module is safe to vendor into the kubelet of each release,
# and light to embed anywhere else.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
core=(./pleg ./cache ./relist ./evented ./health ./cri ./criservice ./informer ./fake)
allowed='^(github\.com/plegkit/plegkit|k8s\.io/(cri-api|klog/v2|utils)|google\.golang\.org/(grpc|protobuf)|github\.com/(Microsoft/go-winio|munnerz/goautoneg))(/|$)'
status=0

fail() {
	echo "$*" >&2
	status=1
}

# requirements prints the module path and version of each requirement in a go.mod,
# that of Go among them.
requirements() {
	go mod edit -print "$1" | awk '
		/^go /        { print $1, $2 }
		/^require \(/ { inside = 1; next }
		/^\)/         { inside = 0 }
		inside && $2 ~ /^v/       { print $1, $2 }
		/^require / && $3 ~ /^v/  { print $2, $3 }'
}

# newer succeeds if the first version is above the second. To sort, a tilde
# marks a pre-release.
newer() {
	! printf '%s\n' "${1/-/\~}" "${2/-/\~}" | sort --version-sort --check=quiet
}

if grep -E '^(replace|exclude)\b' go.mod; then
	fail "go.mod has a replace or exclude line, which go install refuses"
fi

# release_of prints the release of Kubernetes that a go.mod requires.
release_of() {
	requirements "$1" | awk '$1 == "k8s.io/kubernetes" { print $2 }'
}

# check_against fails if a go.mod asks for more than a release of Kubernetes has.
check_against() {
	local mod=$1 release=$2 kubernetes_mod ours theirs module version limit
	kubernetes_mod=$(go list -m -f '{{.GoMod}}' "k8s.io/kubernetes@$release")
	ours=$(requirements "$mod")
	theirs=$(requirements "$kubernetes_mod")
	while read -r module version; do
		limit=$(awk -v module="$module" '$1 == module { print $2 }' <<<"$theirs")
		# Kubernetes v1.N.P publishes the modules that it holds in-tree as v0.N.P.
		[[ $limit == v0.0.0 ]] && limit=v0${release#v1}
		if [[ -n $limit ]] && newer "$version" "$limit"; then
			fail "$mod requires $module $version, but Kubernetes $release has $limit"
		fi
	done <<<"$ours"
}

# A release's go.mod is tidy, so it also shows what the root module's own
# requirements bring in.
for kubelet_mod in kubelet/go.mod kubelet/adapter/go.mod kubelet/releases/*/go.mod; do
	release=$(release_of "$kubelet_mod")
	check_against go.mod "$release"
	check_against "$kubelet_mod" "$release"
done

release=$(release_of kubelet/go.mod)
cluster=$(go -C hack/tools/kubernetes list -m -f '{{.Version}}' k8s.io/kubernetes)
if [[ $cluster != "$release" ]]; then
	fail "the test cluster is Kubernetes $cluster, but the kubelet is $release"
fi

for os in linux windows darwin; do
	all=$(GOOS=$os go list -deps "${core[@]}")
	if grep -E '^(k8s\.io/kubernetes|github\.com/prometheus)/' <<<"$all"; then
		fail "on $os the core packages pull in the packages above"
	fi
	direct=$(GOOS=$os go list -deps -f '{{if and .Module .Module.Main}}{{join .Imports "\n"}}{{end}}' "${core[@]}" | sort -u)
	if grep -E '^[^/]+\.' <<<"$direct" | grep -Ev "$allowed"; then
		fail "on $os the core packages import the packages above"
	fi
done
exit $status

#!/usr/bin/env bash
# Uses this checkout as a stranger would: from a new module elsewhere, with an
# empty module cache, first through a git URL and then through a module zip.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
module=github.com/plegkit/plegkit
version=v0.0.1
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

hack/snapshot.sh "$scratch/repo"
git -C "$scratch/repo" -c tag.gpgSign=false tag $version

# Tidying fills the module cache with all that a consumer needs. From here on
# dependencies come from that cache, and nothing from the network.
go -C "$scratch/repo" mod tidy
dependencies=file://$(go env GOMODCACHE)/cache/download
export GOFLAGS="-buildvcs=false -trimpath -modcacherw" GOSUMDB=off GOWORK=off GIT_ALLOW_PROTOCOL=file

consume() (
	mkdir "$scratch/$1"
	cd "$scratch/$1"
	export GOMODCACHE=$scratch/$1-cache GOBIN=$scratch/$1-bin
	# The smallest example, as the user's own program.
	cp "$scratch/repo/examples/watcher/main.go" .
	go mod init example.com/consumer
	go get $module@$version
	go mod tidy
	go mod vendor
	go build -mod=vendor -o "$GOBIN/consumer" .
	go install $module/cmd/plegctl@$version
	go version -m "$GOBIN/plegctl" | grep -P "^\tmod\t$module\t$version\t"
	"$GOBIN/plegctl" --help >/dev/null
)

echo "From a git URL"
GOPROXY=$dependencies GOPRIVATE=$module \
	GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0="url.file://$scratch/repo.insteadOf" GIT_CONFIG_VALUE_0=https://$module \
	consume git 2>&1 | sed '/^go: downloading/d'

# The go command has just built the zip that a module proxy would serve.
echo "From a module zip"
mkdir -p "$scratch/proxy/$module"
cp -r "$scratch/git-cache/cache/download/$module/@v" "$scratch/proxy/$module/"
GOPROXY=file://$scratch/proxy,$dependencies GOPRIVATE='' GONOPROXY=none GOVCS='*:off' \
	consume zip 2>&1 | sed '/^go: downloading/d'

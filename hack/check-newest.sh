#!/usr/bin/env bash
# Checks that the root module, which requires old versions, also builds with the
# newest cri-api and gRPC, and that the code which speaks gRPC passes its tests there.
#
# Usage: hack/check-newest.sh [MODULE@VERSION...]
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
# These are pinned, so that somebody else's release cannot fail a change.
(($# > 0)) || set -- k8s.io/cri-api@v0.37.2 google.golang.org/grpc@v1.85.0
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

cp go.mod go.sum "$scratch"
newest=(-modfile="$scratch/go.mod" -mod=mod)
go get -modfile="$scratch/go.mod" "$@"
go build "${newest[@]}" ./...
go test "${newest[@]}" -vet=off ./cri ./test/clients ./fake ./internal/transport/wire
# This test skips on a cri-api that has no streamed lists.
go test "${newest[@]}" -vet=off -v ./internal/transport/liststream | tee "$scratch/log"
grep -q '^--- PASS: TestStreamedAndUnaryListsHaveOneEncoding' "$scratch/log"

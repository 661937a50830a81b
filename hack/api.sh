#!/usr/bin/env bash
# Checks the library's and the adapter's exported API against the baselines in hack/api/, or records it.
#
# Usage: hack/api.sh check|record
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
hack/tools.sh apidiff
bin/apidiff "$1" . hack/api/plegkit.txt
GOFLAGS="-buildvcs=false -trimpath" bin/apidiff "$1" kubelet/adapter hack/api/kubelet.txt

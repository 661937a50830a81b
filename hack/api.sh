#!/usr/bin/env bash
# Checks both modules' exported API against the baselines in api/, or records it.
#
# Usage: hack/api.sh check|record
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
hack/tools.sh apidiff
bin/apidiff "$1" . api/plegkit.txt
GOFLAGS="-buildvcs=false -trimpath" bin/apidiff "$1" kubelet api/kubelet.txt

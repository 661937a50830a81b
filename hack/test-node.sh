#!/usr/bin/env bash
# Runs "go test ARGS..." with the real-node tests turned on, and fails if any
# test skips. Only the test programs run as root: through sudo, if need be. It shows
# each test's result, and the lines that tests log as "measured: ...".
set -euo pipefail
export PLEGKIT_REAL_NODE=1
as_root=()
if ((EUID != 0)); then
	as_root=(-exec "sudo env 'PATH=$PATH' PLEGKIT_REAL_NODE=1")
fi
log=$(mktemp)
trap 'rm -f "$log"' EXIT

if ! go test "${as_root[@]}" -count=1 -v "$@" 2>&1 | tee "$log" | grep --line-buffered -E '^ *--- |^(ok|FAIL|panic)|: measured: '; then
	cat "$log"
	exit 1
fi
if grep -qE '^ *--- SKIP' "$log" || ! grep -qE '^--- PASS' "$log"; then
	echo "a real-node test was skipped, or none ran" >&2
	exit 1
fi

#!/usr/bin/env bash
# Runs the tests that talk over a Windows named pipe under wine, and fails if any
# skips. It installs Debian's wine and MinGW's linker if they are missing: through
# sudo, if need be.
#
# Usage: hack/test-wine.sh [go test flags]
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
linker=x86_64-w64-mingw32-ld

install_wine() {
	command -v wine >/dev/null && command -v "$linker" >/dev/null && return
	if ! command -v apt-get >/dev/null; then
		echo "cannot install wine and $linker: this needs apt-get" >&2
		return 1
	fi
	local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o Acquire::Retries=3)
	((EUID == 0)) || apt=(sudo "${apt[@]}")
	# A source that is down may not be needed. If it is, the install fails.
	"${apt[@]}" update || echo "some apt sources did not answer" >&2
	"${apt[@]}" install -y --no-install-recommends wine wine64 binutils-mingw-w64-x86-64
}

# add_process_prng supplies the one function that Go's runtime needs and wine 8
# lacks, with a DLL that forwards it to the older name for the same thing.
add_process_prng() {
	local dll=$WINEPREFIX/drive_c/windows/system32/bcryptprimitives.dll
	[[ -e $dll ]] && return
	printf 'EXPORTS\nProcessPrng = advapi32.SystemFunction036\n' >"$scratch/forward.def"
	"$linker" --shared --entry 0 -o "$dll" "$scratch/forward.def"
}

clean_up() {
	# This reaches only the server of our own prefix, which may have gone already.
	wineserver --kill 2>/dev/null || true
	wineserver --wait
	rm -rf "$scratch"
}

if [[ $(uname -m) != x86_64 ]]; then
	echo "these tests need an x86-64 machine" >&2
	exit 1
fi
install_wine

scratch=$(mktemp -d)
export WINEPREFIX=$scratch/prefix WINEARCH=win64 WINEDEBUG=-all
# Without these, a new prefix offers to download .NET and a browser engine.
export WINEDLLOVERRIDES='mscoree,mshtml,winemenubuilder.exe='
trap clean_up EXIT
wine wineboot --init >"$scratch/boot.log" 2>&1 || {
	cat "$scratch/boot.log" >&2
	exit 1
}
add_process_prng

export GOOS=windows GOARCH=amd64
# There is no Go inside wine to build it with. Drive Z is the host's root.
go build -o "$scratch/plegctl.exe" ./cmd/plegctl
export PLEGKIT_PLEGCTL=Z:$scratch/plegctl.exe

go test -exec wine -count=1 -v "$@" ./internal/transport/socket ./test/windows 2>&1 | tee "$scratch/test.log"
if grep -qE '^ *--- SKIP' "$scratch/test.log" || ! grep -qE '^--- PASS' "$scratch/test.log"; then
	echo "a test was skipped, or none ran" >&2
	exit 1
fi

#!/usr/bin/env bash
# Makes a git repository of this checkout's files as they stand, on the branch main, so
# that a shallow clone and uncommitted work can both be fetched as a module.
#
# Usage: hack/snapshot.sh NEW_FOLDER
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
git init --quiet --initial-branch=main "$1"
git ls-files -z --cached --others --exclude-standard |
	tar --create --null --ignore-failed-read --files-from=- | tar --extract --no-same-owner --directory="$1"
git -C "$1" add --all
git -C "$1" -c user.name=check -c user.email=check@localhost -c commit.gpgSign=false commit --quiet --message=snapshot

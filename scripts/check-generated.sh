#!/usr/bin/env bash
# Fails if generating changes any file, committed or not, or if go.mod is not tidy.
set -euo pipefail
cd "$(dirname "$0")/.."

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# Prints the id of the work tree's contents, leaving the real index alone.
snapshot() {
	GIT_INDEX_FILE=$scratch/index git add --all
	GIT_INDEX_FILE=$scratch/index git write-tree
}

echo "==> Checking generated files and go.mod"
before=$(snapshot)
make --no-print-directory generate
if ! git --no-pager diff --stat --exit-code "$before" "$(snapshot)"; then
	echo "These generated files were stale. They are current now: commit them." >&2
	exit 1
fi
if ! go mod tidy -diff; then
	echo "go.mod is not tidy. Run: go mod tidy" >&2
	exit 1
fi

#!/usr/bin/env bash
# Usage: fuzz.sh DURATION
# go test fuzzes one target at a time, so this runs each in turn.
set -euo pipefail
cd "$(dirname "$0")/.."

git grep --untracked -oE '^func Fuzz[A-Za-z0-9_]*' -- '*_test.go' | while IFS=: read -r file declaration; do
	target=${declaration#func }
	echo "==> Fuzzing $target in $(dirname "$file")"
	go test -run '^$' -fuzz "^$target\$" -fuzztime "$1" "./$(dirname "$file")" </dev/null
done

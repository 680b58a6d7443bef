#!/usr/bin/env bash
# Usage: build.sh DIRECTORY VERSION [GO BUILD FLAG...]
set -euo pipefail
cd "$(dirname "$0")/.."
out=$1 version=$2
shift 2

for dir in cmd/*/; do
	name=$(basename "$dir")
	[[ $name != server ]] || name=rackd
	go build "$@" -ldflags "-X main.version=$version" -o "$out/$name" "./$dir"
done

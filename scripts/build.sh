#!/usr/bin/env bash
# Usage: build.sh DIRECTORY VERSION [GO BUILD FLAG...]
set -euo pipefail
cd "$(dirname "$0")/.."
out=$1 version=$2
shift 2

go build "$@" -ldflags "-X main.version=$version" -o "$out/rackd" ./cmd/server
go build "$@" -ldflags "-X main.version=$version" -o "$out/rackctl" ./cmd/rackctl

#!/usr/bin/env bash
# Usage: build-provider.sh DIRECTORY VERSION [GO BUILD FLAG...]
#
# Builds the Terraform provider into DIRECTORY, laid out as a filesystem mirror.
set -euo pipefail
cd "$(dirname "$0")/.."
out=$1 version=${2#v}
shift 2

# Terraform installs only numbered versions.
[[ $version =~ ^[0-9]+\.[0-9]+\.[0-9]+$ ]] || version=0.0.1
dir=$out/example.com/rackd/rackd/$version/$(go env GOOS)_$(go env GOARCH)
go build "$@" -ldflags "-X main.version=$version" -o "$dir/terraform-provider-rackd_v$version" ./cmd/terraform-provider-rackd

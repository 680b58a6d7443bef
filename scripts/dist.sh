#!/usr/bin/env bash
# Usage: dist.sh VERSION OS/ARCH...
set -euo pipefail
cd "$(dirname "$0")/.."
version=$1
shift

rm -rf dist
for platform; do
	name=rackd_${version}_${platform/\//_}
	echo "==> Building $name"
	export CGO_ENABLED=0 GOOS=${platform%/*} GOARCH=${platform#*/}
	scripts/build.sh "dist/$name" "$version" -trimpath
	scripts/build-provider.sh "dist/$name/providers" "$version" -trimpath
	cp -R README.md docs charts "dist/$name/"
	tar -czf "dist/$name.tar.gz" -C dist "$name"
	rm -r "dist/$name"
done
(cd dist && shasum -a 256 -- *.tar.gz | tee SHA256SUMS)

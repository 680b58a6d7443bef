#!/usr/bin/env bash
# Usage: compat.sh [openapi] [client] [upgrade]
#
# Checks the work tree against each release in compat/releases.txt: that neither openapi.yaml nor
# package client breaks its users, and that its real binary is harmless beside this one in an upgrade.
# Without arguments it runs all three checks. What it builds of a release is kept in .tools/compat.
set -euo pipefail
cd "$(dirname "$0")/.."
tools=$PWD/.tools
export PATH=$tools/bin:$PATH

oasdiff_version=v1.39.0
apidiff_version=v0.0.0-20261121134650-e1094eeca1b5

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

complain() { printf '%s\n' "$@" >&2; }

# need PACKAGE VERSION: another version would judge or word its findings otherwise.
need() {
	local program=$tools/bin/${1##*/}
	[[ -x $program && $(go version -m "$program") == *$'\t'"$2"$'\t'* ]] && return
	echo "==> Building $1@$2 into $tools/bin"
	GOBIN=$tools/bin go install "$1@$2"
}

# The functions below work on one release: $commit, $version, and its folder $kept.

require_commit() {
	git cat-file -e "$commit^{commit}" 2>/dev/null && return
	if [[ $(git rev-parse --is-shallow-repository 2>/dev/null) == true ]]; then
		complain "This clone is shallow, and lacks release $version ($commit). Run this, then try again:" "" "    git fetch --unshallow"
	else
		complain "Release $version ($commit) is not in the git history here. Use a full clone, or correct compat/releases.txt."
	fi
	exit 1
}

# keep FILE COMMAND...: unless $kept has FILE, has the command write it at the root of the release's source.
keep() {
	local file=$1 source=$scratch/$commit
	shift
	[[ ! -e $kept/$file ]] || return 0
	echo "==> Building $file of $version"
	if [[ ! -d $source ]]; then
		mkdir -p "$source" "$kept"
		git archive "$commit" | tar -x -C "$source"
	fi
	(cd "$source" && "$@")
	# In two moves, so that an interrupted copy is never taken for the file.
	mv "$source/$file" "$kept/$file.$$"
	mv "$kept/$file.$$" "$kept/$file"
}

check_openapi() {
	need github.com/oasdiff/oasdiff "$oasdiff_version"
	local released=$scratch/released.yaml added=response-property-enum-value-added findings
	git show "$commit:openapi.yaml" >"$released"
	# Clients must expect new values in responses...
	echo "$added info" >"$scratch/levels"
	oasdiff breaking "$released" openapi.yaml --fail-on ERR --severity-levels "$scratch/levels"
	# ...except in an apply's status.
	findings=$(oasdiff breaking "$released" openapi.yaml --format singleline --match-path '^/v1/applies/\{id\}$')
	if grep -F "[$added]" <<<"$findings" | grep -F 'to the `status` response property'; then
		complain "An apply must get no new status: released clients would take it as final."
		return 1
	fi
}

check_client() {
	need golang.org/x/exp/cmd/apidiff "$apidiff_version"
	local api=client-$apidiff_version.api findings
	keep "$api" apidiff -w "$api" ./client
	# apidiff exits 0 on a break. Each new route adds methods to the two generated interfaces.
	findings=$(apidiff -incompatible "$kept/$api" ./client | sed -E '/^- Client(WithResponses)?Interface\.[A-Za-z0-9]+: added$/d')
	if [[ -n $findings ]]; then
		complain "$findings"
		return 1
	fi
}

check_upgrade() {
	if [[ $(git ls-tree --name-only "$commit" migrations/ | grep '\.sql$') == "$(ls migrations/*.sql)" ]]; then
		if ! git diff --quiet "$commit" -- internal/params internal/rack ':!*_test.go'; then
			complain "Parameters or stored types have changed since $version, whose replicas would misread them." \
				"Add a migration, even an empty one, so that the database turns those replicas away."
			return 1
		fi
		echo "$version has the same schema, parameters and stored types, so its replicas work beside this one's."
		return
	fi
	scripts/tools.sh postgres
	keep rackd go build -buildvcs=false -ldflags "-X main.version=$version" -o rackd ./cmd/server
	AWS_EC2_METADATA_DISABLED=true go test -tags compat -count 1 -timeout 15m ./compat -released "$kept/rackd"
}

(($# > 0)) || set -- openapi client upgrade
for check; do
	declare -F "check_$check" >/dev/null || { complain "There is no check named $check: choose from openapi, client and upgrade."; exit 2; }
done
releases=$(sed -E '/^(#|$)/d' compat/releases.txt)
[[ -n $releases ]] || { complain "compat/releases.txt lists no release."; exit 1; }

failed=()
while read -r -u 3 commit version; do
	require_commit
	kept=$tools/compat/$commit
	for check; do
		echo "==> Checking $check against $version"
		# Not in a condition, which would turn set -e off inside the check.
		set +e
		(set -e; "check_$check")
		(($? == 0)) || failed+=("The $check check against $version failed.")
		set -e
	done
done 3<<<"$releases"
if ((${#failed[@]} > 0)); then
	complain "${failed[@]}"
	exit 1
fi

#!/usr/bin/env bash
# Usage: tools.sh TOOL...
#
# Makes each tool available, on PATH or in .tools/bin. A missing one comes from conda-forge if
# micromamba is installed, else by the platform's usual route. Where that takes root and we are
# not, the script stops with the one command to run.
set -euo pipefail
cd "$(dirname "$0")/.."
mkdir -p .tools
tools=$(cd -P .tools && pwd) # installed programs record this path, and checkouts may share it by a link
export PATH=$tools/bin:$PATH

kubernetes_version=1.34
golangci_lint_version=2.12.2
oapi_codegen_version=v2.9.0
postgres_version=17
helm_version=4.2.0
cfn_lint_version=1.47.1
opentofu_version=1.11.5

have() {
	local program
	for program; do command -v "$program" >/dev/null || return 1; done
}

stop() {
	printf '%s is missing. Run this, then try again:\n\n    %s\n\n' "$1" "$2" >&2
	exit 1
}

# conda PREFIX PACKAGE...: fails if micromamba is absent or lacks the packages for this platform.
conda() {
	local prefix=$1
	shift
	have micromamba || return 1
	echo "==> Fetching $* from conda-forge into $prefix"
	(umask 022 && micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$@")
}

# link DIRECTORY PROGRAM...: offers those of the programs that PATH lacks.
link() {
	local dir=$1 program
	shift
	mkdir -p "$tools/bin"
	for program; do have "$program" || ln -sf "$dir/$program" "$tools/bin/$program"; done
}

# system NAME APT-PACKAGE DNF-PACKAGE BREW-ARGUMENT...
system() {
	local name=$1 apt=$2 dnf=$3
	shift 3
	if [[ $(uname) == Darwin ]]; then
		have brew || stop "$name" "brew install $*"
		echo "==> Installing $name with Homebrew"
		brew install "$@"
	elif have dnf; then
		((EUID == 0)) || stop "$name" "sudo dnf install $dnf"
		echo "==> Installing $name with dnf"
		dnf install --assumeyes --quiet "$dnf"
	else
		{ ((EUID == 0)) && have apt-get; } || stop "$name" "sudo apt-get install $apt"
		echo "==> Installing $name with apt-get"
		apt-get update -qq
		DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends "$apt" >/dev/null
	fi
}

go_install() {
	echo "==> Building $1 into $tools/bin"
	GOBIN=$tools/bin go install "$1"
}

# Whether every user may pass through the directory and its parents.
open_to_all() {
	local dir=$1
	while [[ $dir != / ]]; do
		[[ -n $(find "$dir/" -maxdepth 0 -perm -001) ]] || return 1
		dir=$(dirname "$dir")
	done
}

# Looks where internal/postgres does.
need_postgres() {
	local initdb prefix=$tools/postgres
	for initdb in "$(command -v initdb || true)" \
		{"$prefix",/opt/rackd/postgres,/usr/lib/postgresql/*,/usr/pgsql-*}/bin/initdb \
		{/opt/homebrew,/usr/local}/opt/postgresql*/bin/initdb \
		/Applications/Postgres.app/Contents/Versions/*/bin/initdb; do
		[[ -x $initdb && $("$initdb" --version) =~ \)\ ([0-9]+) ]] && ((BASH_REMATCH[1] >= 14)) || continue
		if ((EUID != 0)) || open_to_all "$(dirname "$initdb")"; then return; fi
	done
	# Root runs Postgres as nobody, who cannot reach a checkout under a directory such as /root.
	if ((EUID == 0)) && ! open_to_all "$PWD"; then prefix=/opt/rackd/postgres; fi
	conda "$prefix" "postgresql=$postgres_version" ||
		system PostgreSQL postgresql postgresql-server "postgresql@$postgres_version"
}

need_kubernetes() {
	local dir=$tools/kubernetes/bin
	have kube-apiserver etcd kubectl && return
	if ! conda "$tools/kubernetes" "kubernetes-server=$kubernetes_version" "kubernetes-client=$kubernetes_version" etcd; then
		echo "==> Fetching kube-apiserver, etcd and kubectl with setup-envtest"
		dir=$(go run sigs.k8s.io/controller-runtime/tools/setup-envtest@release-0.22 \
			use "$kubernetes_version.x" --bin-dir "$tools/envtest" --print path)
	fi
	link "$dir" kube-apiserver etcd kubectl
}

# The scheduler and the controller manager, which setup-envtest does not have.
need_controllers() {
	local dir=$tools/kubernetes/bin programs=(kube-controller-manager kube-scheduler) program release
	have "${programs[@]}" && return
	if [[ ! -x $dir/kube-controller-manager || ! -x $dir/kube-scheduler ]]; then
		dir=$tools/controllers/bin
		if ! conda "$tools/controllers" "kubernetes-server=$kubernetes_version"; then
			[[ $(uname) == Linux ]] || stop "micromamba, which fetches ${programs[*]}," "brew install micromamba"
			echo "==> Fetching ${programs[*]} from dl.k8s.io into $dir"
			release=$(curl --fail --silent --show-error --location "https://dl.k8s.io/release/stable-$kubernetes_version.txt")
			for program in "${programs[@]}"; do
				curl --fail --silent --show-error --location --create-dirs --output "$dir/$program" \
					"https://dl.k8s.io/release/$release/bin/linux/$(go env GOARCH)/$program"
				chmod +x "$dir/$program"
			done
		fi
	fi
	link "$dir" "${programs[@]}"
}

need_helm() {
	have helm && return
	if conda "$tools/helm" "kubernetes-helm=$helm_version"; then
		link "$tools/helm/bin" helm
	else
		go_install "helm.sh/helm/v4/cmd/helm@v$helm_version"
	fi
}

need_opentofu() {
	have tofu && return
	conda "$tools/opentofu" "opentofu=$opentofu_version" || stop "OpenTofu, or micromamba to fetch it," "brew install opentofu"
	link "$tools/opentofu/bin" tofu
}

need_cfn_lint() {
	have cfn-lint && return
	conda "$tools/cfn-lint" "cfn-lint=$cfn_lint_version" python=3.13 || stop cfn-lint "pipx install cfn-lint==$cfn_lint_version"
	# The launcher in conda-forge's package imports a module that cfn-lint no longer has.
	mkdir -p "$tools/bin"
	printf '#!/bin/sh\nexec "%s" -c "from cfnlint.runner import main; main()" "$@"\n' "$tools/cfn-lint/bin/python" >"$tools/bin/cfn-lint"
	chmod +x "$tools/bin/cfn-lint"
}

need_docker_compose() {
	have docker-compose && return
	if conda "$tools/docker-compose" docker-compose; then
		link "$tools/docker-compose/bin" docker-compose
	elif docker compose version >/dev/null 2>&1; then
		mkdir -p "$tools/bin"
		printf '#!/bin/sh\nexec docker compose "$@"\n' >"$tools/bin/docker-compose"
		chmod +x "$tools/bin/docker-compose"
	else
		system "Docker Compose" docker-compose docker-compose docker-compose
	fi
}

need_chromium() {
	local browser package=chromium
	for browser in chromium-headless-shell chromium chromium-browser google-chrome \
		"/Applications/Chromium.app/Contents/MacOS/Chromium" \
		"/Applications/Google Chrome.app/Contents/MacOS/Google Chrome"; do
		have "$browser" && return
	done
	# The tests run faster on the headless shell, which Debian has and Ubuntu lacks.
	if grep -qsx ID=debian /etc/os-release; then package=chromium-headless-shell; fi
	system Chromium "$package" chromium --cask google-chrome
}

need_golangci_lint() {
	have golangci-lint && return
	if conda "$tools/golangci-lint" "golangci-lint=$golangci_lint_version"; then
		link "$tools/golangci-lint/bin" golangci-lint
	else
		go_install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$golangci_lint_version"
	fi
}

# Another version would write other code, so this one must match exactly.
need_oapi_codegen() {
	have oapi-codegen && [[ $(oapi-codegen -version) == *"$oapi_codegen_version" ]] && return
	go_install "github.com/oapi-codegen/oapi-codegen/v2/cmd/oapi-codegen@$oapi_codegen_version"
}

# The race detector needs cgo.
need_cc() {
	have "$(go env CC)" && return
	[[ $(uname) != Darwin ]] || stop "A C compiler" "xcode-select --install"
	system "A C compiler" build-essential gcc
}

for tool; do "need_${tool//-/_}"; done

# Run `make help` for the targets.

export PATH := $(CURDIR)/.tools/bin:$(PATH)
# Through env, so that the make of macOS also finds programs on the PATH above.
SHELL := /usr/bin/env bash

VERSION   ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
PACKAGES  ?= ./...
FUZZTIME  ?= 10s
SEED      ?= 1
# Two packages at a time and four tests in each keep two cores busy without starving any test.
TESTFLAGS ?= -race -p 2 -parallel 4 -timeout 30m
# Test processes are short, and collecting less often saves a tenth of their time.
# The race detector would keep each of them waiting for a second at its end.
GOTEST    := AWS_EC2_METADATA_DISABLED=true GOGC=400 GORACE=atexit_sleep_ms=0 go run ./internal/postgres/pgtest/share go test

.PHONY: build dev test test-fast test-real compat lint vet generate check-generated check-compose check fuzz chaos bench dist clean help

build: ## Build bin/rackd and bin/rackctl
	@echo "==> Building (the first build takes several minutes)"
	@scripts/build.sh bin "$(VERSION)"

dev: ## Run rackd with a private Postgres and a stand-in cloud; ARGS adds flags
	@scripts/tools.sh postgres
	@$(MAKE) --no-print-directory build
	@exec bin/rackd dev --data-dir .rackd $(ARGS)

test: ## Run the tests with the race detector; PACKAGES and TESTFLAGS narrow them
	@scripts/tools.sh cc postgres kubernetes controllers docker-compose chromium helm cfn-lint opentofu
	@echo "==> Testing (the first run compiles for several minutes)"
	$(GOTEST) $(TESTFLAGS) $(PACKAGES)

test-fast: ## Run all but the long fault and real-cluster tests, without the race detector; PACKAGES narrows them
	@scripts/tools.sh postgres docker-compose chromium
	$(GOTEST) -short -vet=off -p 2 -parallel 12 $(PACKAGES)

test-real: ## Run every scenario against Kubernetes' and Karpenter's own controllers; RUN is a pattern that selects some
	@scripts/tools.sh postgres kubernetes controllers
	AWS_EC2_METADATA_DISABLED=true go test ./realtest -count 1 -parallel 2 -timeout 1h -v -run '$(or $(RUN),.)' -full

compat: ## Fail if an upgrade from the last release is unsafe, or breaks the API or the client
	@scripts/compat.sh

# Cached findings hold absolute paths, and those of another checkout escape the exclusions.
lint: ## Run golangci-lint on all code, tests included
	@scripts/tools.sh golangci-lint
	GOLANGCI_LINT_CACHE="$(CURDIR)/.tools/lint-cache" golangci-lint run $(PACKAGES)

vet: ## Run go vet
	go vet $(PACKAGES)

generate: ## Rewrite generated code and docs
	@scripts/tools.sh oapi-codegen
	go generate ./...

check-generated: ## Fail if generated files or go.mod are stale
	@scripts/check-generated.sh

check-compose: ## Fail if docker-compose.yml is not valid
	@scripts/tools.sh docker-compose
	RACKD_BOOTSTRAP_TOKEN=only-for-this-check docker-compose config --quiet

check: check-generated check-compose vet lint test compat ## Everything that CI runs

fuzz: ## Run each fuzz target for FUZZTIME
	@scripts/fuzz.sh "$(FUZZTIME)"

chaos: ## Run 1,000 changes under faults drawn from SEED, then crash a worker at every call
	@scripts/tools.sh postgres
	go test ./chaos -count 1 -timeout 1h -v -run TestChaos -full -seed $(SEED)
	go test ./e2e -count 1 -timeout 30m -v -run TestCrashPoints -all-points

bench: ## Measure each figure beside its baseline; BENCH is a pattern that selects some
	@scripts/tools.sh postgres
	@$(MAKE) --no-print-directory build
	go test -C bench -run '^$$' -bench '$(or $(BENCH),.)' -benchtime 1x -timeout 2h

dist: ## Build an archive in dist/ for each of PLATFORMS, with the Terraform provider and the Helm chart
	@scripts/dist.sh "$(VERSION)" $(PLATFORMS)

clean: ## Remove what was built; keep fetched tools and dev data
	rm -rf bin dist

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-16s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

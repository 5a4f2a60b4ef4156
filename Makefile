SHELL := bash
.DEFAULT_GOAL := help

SANDBOX_TOOLS := kcp etcd kubernetes jobset kwok
OLD_KUBERNETES := kubernetes-1.24.3 kubernetes-1.29.4 kubernetes-1.30.3
UNIT_PACKAGES = $$(go list ./... | grep -Ev '/test/e2e(/chaos|/node|/operators|/ray|/upgrade)?$$')

# make lint runs go vet. Within go test it would analyse every dependency again, for each set of flags.
GO_TEST := go test -vet=off

# RUN picks tests by name, as in: make test-e2e RUN=TestQuota
RUN ?= .

# For make image and make dist. A commit that no release tag precedes is v0.0.0-g<commit>.
VERSION ?= $(shell git describe --tags --match 'v[0-9]*' --dirty 2>/dev/null || echo "v0.0.0-g$$(git describe --always --dirty 2>/dev/null || echo unknown)")
IMAGE ?= jobferry:$(VERSION)
ARCH ?= amd64 arm64
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64

# NODE=real gives make up and make demo a node that runs containers. It is not read from the
# environment, where npm gives the name another meaning.
NODE := simulated
NODE_TOOLS = $(if $(filter real,$(NODE)),node-tools)

##@ Try it

.PHONY: demo
demo: $(NODE_TOOLS) tools build ## Start the sandbox and follow a Job and a JobSet through it; NODE=real runs containers
	@bin/sandbox demo --node='$(NODE)'

.PHONY: up
up: $(NODE_TOOLS) tools build ## Start the sandbox; NODE=real runs containers; KCP=, EAST_KUBE= and WEST_KUBE= swap in other servers
	@bin/sandbox up --node='$(NODE)'

# It uses the program as last built, so that it works while the source does not compile.
.PHONY: down
down: ## Stop the sandbox and delete its data
	@if [[ -x bin/sandbox ]]; then bin/sandbox down; else go run ./test/sandbox/cmd/sandbox down; fi

##@ Build

# Without a commit stamp only what changed is linked again, and without debug data that is quicker.
# The e2e harness builds with the same flags.
.PHONY: build
build: ## Build the programs into bin/
	go build -buildvcs=false -ldflags=-w -o bin/ ./cmd/... ./test/sandbox/cmd/sandbox

.PHONY: generate
generate: ## Regenerate deep copies, CRDs and the reference pages
	hack/generate.sh
	@$(MAKE) --no-print-directory build
	go run ./hack/reference

.PHONY: tools
tools: ## Install the sandbox's servers, once, into the user's cache directory
	@hack/install-tools.sh $(SANDBOX_TOOLS)

.PHONY: test-tools
test-tools: tools ## Also install Chromium, Helm, PostgreSQL and the older Kubernetes versions, which needs micromamba
	@hack/install-tools.sh chromium helm postgresql $(OLD_KUBERNETES)

# The sandbox looks for the image under this version.
.PHONY: node-tools
node-tools: ## Install a real node's programs and build the image, which needs root on Debian, and micromamba
	@hack/install-tools.sh node helm
	@go run ./hack/release image v0.0.0-sandbox jobferry:v0.0.0-sandbox "$$(go env GOARCH)"

.PHONY: clean
clean: down ## Stop the sandbox, and remove bin/, dist/, .sandbox/ and .bench/
	rm -rf bin dist .sandbox .bench

##@ Release

.PHONY: image
image: ## Write an image for each of ARCH=, and their index, into dist/; IMAGE= and VERSION= name them
	@go run ./hack/release image '$(VERSION)' '$(IMAGE)' $(ARCH)

.PHONY: chart
chart: ## Package the hub's Helm chart into dist/
	@hack/install-tools.sh helm
	@bin/helm package charts/jobferry-hub --version '$(VERSION:v%=%)' --app-version '$(VERSION)' --destination dist

.PHONY: dist
dist: chart ## Write the chart, an archive for each of PLATFORMS=, and checksums into dist/
	@go run ./hack/release archives '$(VERSION)' $(PLATFORMS)

##@ Check

# The simulation needs only CPU, and the e2e tests begin with the upgrade, which mostly waits.
.PHONY: test
test: test-tools build ## Run the unit tests, and then the simulation beside the e2e tests
	@$(MAKE) --no-print-directory test-unit
	@$(MAKE) --no-print-directory -j2 test-simulation test-e2e

.PHONY: test-unit
test-unit: ## Run the tests that need no Kubernetes, with the race detector
	@hack/install-tools.sh postgresql
	CGO_ENABLED=1 $(GO_TEST) -race -run '$(value RUN)' $(UNIT_PACKAGES)

.PHONY: test-simulation
test-simulation: ## Check the promises in 10,000 simulated schedules, and that planted bugs break them
	nice $(GO_TEST) -tags simulation -timeout 40m -run '$(value RUN)' -v ./test/simulation

.PHONY: test-e2e
test-e2e: test-tools build ## Run the tests against real servers; RUN=TestName picks some
	$(GO_TEST) -count=1 -p 1 -timeout 40m -run '$(value RUN)' ./test/e2e/upgrade ./test/e2e/chaos ./test/e2e

.PHONY: test-operators
test-operators: tools build ## Run the shipped kinds, and their operators' examples, on the real operators
	@hack/install-tools.sh kuberay training-operator mpi-operator
	$(GO_TEST) -count=1 -timeout 40m -run '$(value RUN)' -v ./test/e2e/operators

.PHONY: test-node
test-node: node-tools tools build ## Follow the docs on a real node, with the real image, chart and manifest
	@hack/install-tools.sh stern
	$(GO_TEST) -count=1 -timeout 20m -v ./test/e2e/node

.PHONY: test-ray
test-ray: node-tools tools build ## Run a RayJob on real Ray, on a real node
	@hack/install-tools.sh kuberay ray
	$(GO_TEST) -count=1 -timeout 20m -v ./test/e2e/ray

.PHONY: test-alerts
test-alerts: ## Test the example alert rules, which needs Prometheus's promtool on PATH
	promtool test rules config/prometheus/alerts_test.yaml

.PHONY: differential
differential: ## Compare the queue engine's decisions with the real Kueue's
	@hack/install-tools.sh etcd kubernetes kueue
	$(GO_TEST) ./test/differential -run TestAgainstKueue -count=1 -timeout 30m -v -live

.PHONY: simulate
simulate: ## Simulate over a million jobs; SEED= and SCHEDULES= choose the schedules, and a single one is traced
	$(GO_TEST) -tags simulation -count=1 -timeout 0 -v ./test/simulation -run '^TestPromises$$' -simulation.seed=$(or $(SEED),0) -simulation.schedules=$(or $(SCHEDULES),340000)

.PHONY: chaos
chaos: tools build ## Break kcp, the hub and the syncers under load; SEED=, JOBS= and FAULTS= set the schedule
	$(GO_TEST) -count=1 -timeout 0 -v ./test/e2e/chaos -run '^TestChaos$$' -chaos.seed=$(or $(SEED),0) -chaos.jobs=$(or $(JOBS),1000) -chaos.faults=$(or $(FAULTS),100)

.PHONY: bench
bench: tools build ## Measure a burst and a sustained run beside MultiKueue; KUEUE= names another build of it
	@[[ -n '$(KUEUE)' ]] || hack/install-tools.sh kueue
	go run ./test/bench compare

.PHONY: bench-costs
bench-costs: tools build ## Measure what each request costs kcp, and what a job costs its cluster alone
	go run ./test/bench costs
	go run ./test/bench -output .bench/floor -burst 0 direct

.PHONY: bench-fleet
bench-fleet: tools build ## Measure kcp and the hub with 100 busy clusters, ten busy teams, and tenants on two shards
	go run ./test/bench fleet
	go run ./test/bench teams
	go run ./test/bench shards

.PHONY: bench-scale
bench-scale: tools build ## Measure a syncer with 1,000 jobs, and the hub with finished jobs and 10,000 waiting; WAITING= adds more
	go run ./test/bench syncer
	go run ./test/bench finished
	go run ./test/bench -waiting $(or $(WAITING),10000) hub

.PHONY: bench-dashboard
bench-dashboard: tools build ## Measure the dashboard's jobs page with 10,000 jobs
	go run ./test/bench dashboard

.PHONY: bench-history
bench-history: ## Measure history and usage over a million runs, in SQLite and in PostgreSQL
	@hack/install-tools.sh postgresql
	$(GO_TEST) -count=1 -timeout 0 -v ./internal/history/store -run '^TestAMillionRuns$$' -history.runs=1000000

.PHONY: lint
lint: ## Run go vet and golangci-lint on all code
	@hack/install-tools.sh golangci-lint
	go vet -tags simulation ./...
	bin/golangci-lint run ./...

.PHONY: verify
verify: ## Check that go.mod is tidy and the generated files are current
	go mod tidy -diff
	hack/verify-generated.sh

.PHONY: compat
compat: build ## Check that the Go API, the flags and the CRDs are still compatible with the last release
	hack/compat.sh

.PHONY: help
help: ## Show this list
	@awk -F ':.*## ' '/^##@/ { printf "\n%s\n", substr($$0, 5) } /^[a-z0-9-]+:.*## / { printf "  %-14s %s\n", $$1, $$2 }' Makefile

NAME := terraform-provider-webhooktls

# The latest tag, so that a version constraint in a configuration means the same for every way of installing.
VERSION ?= $(or $(patsubst v%,%,$(shell git describe --tags --abbrev=0 --match 'v[0-9]*' 2>/dev/null)),0.1.0)

# Before make 4.4, $(shell) does not see variables from make's own command line.
GO_ENV = GOOS=$(GOOS) GOARCH=$(GOARCH) go env
PLATFORM = $(shell $(GO_ENV) GOOS)_$(shell $(GO_ENV) GOARCH)
BINARY = $(NAME)_v$(VERSION)$(shell $(GO_ENV) GOEXE)

BIN ?= bin
DIST ?= dist
PLUGINS ?= $(HOME)/.terraform.d/plugins

# Further flags for go test and the benchmark, such as TESTFLAGS='-run TestMainJob -v'.
TESTFLAGS ?=
BENCHFLAGS ?=
# The cells of test-matrix to run, such as CELLS=opentofu=1.9.1/1.29.4. Empty means all.
CELLS ?=

CLUSTER := terraform etcd kube-apiserver kube-controller-manager
TESTING := $(CLUSTER) tofu kubectl helm openssl jq
WITH_TOOLS := PATH="$(CURDIR)/.tools/env/bin:$$PATH"
TFPLUGINDOCS_VERSION := v0.25.0
TFPLUGINDOCS := .tools/tfplugindocs-$(TFPLUGINDOCS_VERSION)/tfplugindocs

# The tests mostly wait for rollouts, so more run at once than there are cores; fewer under the race detector.
GO_TEST := TF_ACC=1 go test -count=1

export CHECKPOINT_DISABLE := 1

.PHONY: help tools build demo sandbox test test-race test-matrix test-node test-vault bench lint docs install dist

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-12s %s\n", $$1, $$2 }' GNUmakefile

tools: ## Install the pinned programs into .tools/env (other targets do this as needed)
	@.ci/need $(TESTING) golangci-lint actionlint goreleaser
	@.ci/promtool

build: ## Build the provider into bin/, as a release does
	CGO_ENABLED=0 go build -trimpath -ldflags '-s -w -X main.version=$(VERSION)' -o "$(BIN)/$(BINARY)" .

demo: ## Give a webhook TLS and rotate its CA, on a local control plane
	@.ci/need $(CLUSTER)
	@go run ./internal/demo

sandbox: ## Leave a local control plane up, to try Terraform by hand
	@.ci/need $(CLUSTER)
	@go run ./internal/sandbox

test: ## Run the unit and acceptance tests
	@.ci/need $(TESTING)
	@.ci/promtool
	$(GO_TEST) -parallel 10 -timeout 30m ./... $(TESTFLAGS)

test-race: ## Run the tests under the race detector, the provider included
	@.ci/need $(TESTING)
	@.ci/promtool
	CGO_ENABLED=1 go build -race -o "$(BIN)/race/$(NAME)" .
	CGO_ENABLED=1 WEBHOOKTLS_PROVIDER="$(abspath $(BIN))/race/$(NAME)" $(GO_TEST) -parallel 6 -race -timeout 60m ./... $(TESTFLAGS)

test-matrix: ## Run the main cases on old and new Terraform, OpenTofu and Kubernetes
	@.ci/need $(TESTING)
	@.ci/matrix $(CELLS)

test-node: ## Run install, rotation and a leaked key on a real kubelet (Debian 12; no Docker, no root)
	@.ci/need $(CLUSTER) kube-scheduler kube-proxy kubelet
	@.ci/node-tools
	go test -tags realnode -count=1 -parallel 3 -timeout 15m -v ./internal/testcluster/realnode $(TESTFLAGS)

test-vault: ## Run examples/vault against a Vault dev server on loopback
	@.ci/need $(TESTING)
	@.ci/need --from vault vault
	$(GO_TEST) -tags vault -timeout 15m -run TestVault -v ./internal/acceptance $(TESTFLAGS)

bench: ## Measure against a hand-made stack (BENCHFLAGS=-h lists the options)
	@.ci/need $(CLUSTER)
	@go run ./internal/bench $(BENCHFLAGS)

lint: ## Check the Go code, the examples, the workflows and the release configuration
	@.ci/need golangci-lint terraform actionlint goreleaser
	$(WITH_TOOLS) golangci-lint run
	$(WITH_TOOLS) terraform fmt -check -diff -recursive examples internal/bench/stacks
	$(WITH_TOOLS) actionlint .github/workflows/*.yml examples/scheduled-renewal/*.yml
	$(WITH_TOOLS) goreleaser check

# tfplugindocs downloads Terraform only when it finds none on PATH.
docs: $(TFPLUGINDOCS) ## Generate docs/ from the schemas, templates/ and examples/
	@.ci/need terraform
	$(WITH_TOOLS) $(TFPLUGINDOCS) generate --provider-name webhooktls
	$(WITH_TOOLS) $(TFPLUGINDOCS) validate --provider-name webhooktls

$(TFPLUGINDOCS):
	GOBIN="$(CURDIR)/$(@D)" go install github.com/hashicorp/terraform-plugin-docs/cmd/tfplugindocs@$(TFPLUGINDOCS_VERSION)

# Terraform and OpenTofu each expand the short source address to their own registry's host.
install: build ## Install into ~/.terraform.d/plugins, and say how to put the command on PATH
	@set -e; for host in registry.terraform.io registry.opentofu.org; do \
		dir="$(PLUGINS)/$$host/webhooktls/webhooktls/$(VERSION)/$(PLATFORM)"; \
		mkdir -p "$$dir"; \
		rm -f "$$dir/$(BINARY)"; \
		cp "$(BIN)/$(BINARY)" "$$dir/"; \
		echo "Installed $$dir/$(BINARY)"; \
	done; \
	echo 'To run it as "kubectl webhooktls check", link it into a folder on your PATH, for example:'; \
	echo "  ln -sf '$$(cd "$$dir" && pwd)/$(BINARY)' ~/.local/bin/kubectl-webhooktls$$($(GO_ENV) GOEXE)"

# GOOS and GOARCH choose the zip's platform; the packer itself runs here.
dist: build ## Build this machine's release zip into dist/
	@GOOS= GOARCH= go run ./internal/dist "$(BIN)/$(BINARY)" "$(DIST)/$(NAME)_$(VERSION)_$(PLATFORM).zip"

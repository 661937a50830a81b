# docs/contributing.md says what each target needs.

.PHONY: build release kubelet containerd test test-race test-node test-containerd test-kubelet test-e2e test-releases test-forks test-guest test-wine test-stalls fault-matrix test-node-e2e bench bench-kubelet lint api-check api-record node-tools ci ci-all clean help

build: ## Build a static bin/plegctl
	CGO_ENABLED=0 go build -o bin/ ./cmd/plegctl

release: ## Build plegctl for each platform, and its image, into bin/release. IMAGE=name:tag pushes that too
	go -C hack/tools/release run . $(if $(IMAGE),-push $(IMAGE))

kubelet: ## Build bin/kubelet, a kubelet that runs on plegkit
	cd kubelet && GOFLAGS="-buildvcs=false -trimpath" go run ./cmd/build-kubelet -o ../bin/kubelet

containerd: ## Build bin/containerd-patched: 2.4, or CONTAINERD=2.3 or 1.7
	go run ./containerd/cmd/build-containerd $(if $(CONTAINERD),-containerd-version $(CONTAINERD)) -o bin/containerd-patched

test: ## Run the tests that need only Go
	go test ./...

test-race: ## Run them with the race detector
	.ci/run race

test-node: ## Build and start containerd, test against it, and remove the node
	.ci/run node

test-containerd: ## Test containerd's patches, or with CONTAINERD=2.3 only that one
	hack/test-containerd.sh $(CONTAINERD)

test-kubelet: ## Test the kubelet adapter, its patch and its parity
	.ci/run kubelet

test-e2e: ## Run pods under the stock and the patched kubelet
	.ci/run e2e

test-releases: ## Run the parity and cluster tests on the older Kubernetes releases
	.ci/run releases

test-forks: ## Add the adapter to a Kubernetes tree of each release, and build its kubelet
	.ci/run forks

test-guest: ## Test in an emulated machine with cgroup v2 and systemd
	.ci/run guest

test-wine: ## Run the named-pipe tests under wine
	.ci/run wine

test-stalls: ## Time the patched kubelet through containerd's long stalls, and doctor on a full node
	.ci/run stalls slowdowns

fault-matrix: ## Compare the kubelets in each real fault, into bin/results/matrix
	.ci/run matrix

test-node-e2e: ## Compare the kubelets on Kubernetes' own node e2e suites
	.ci/run node-e2e

bench: ## Compare plegkit with the kubelet's PLEG, into bin/results/fake
	cd kubelet && GOFLAGS="-buildvcs=false -trimpath" go build -o ../bin/plegbench ./cmd/plegbench
	bin/plegbench --out bin/results/fake

bench-kubelet: ## Compare whole kubelets on a test cluster, into bin/results/kubelet.md
	hack/tools.sh node cluster
	cd kubelet && GOFLAGS="-buildvcs=false -trimpath" ../hack/test-node.sh -tags measure -timeout 90m \
		-run '^TestCompareKubelets$$' ./e2e -out "$(CURDIR)/bin/results/kubelet.md" $(ARGS)
	@cat bin/results/kubelet.md

lint: ## Check formatting, go.mod files, go vet and golangci-lint
	.ci/run format tidy vet lint

api-check: ## Check that the exported API is compatible with hack/api/
	hack/api.sh check

api-record: ## Record the exported API in hack/api/
	hack/api.sh record

node-tools: ## Put containerd, stock and patched, runc, CNI plugins and busybox under bin/
	hack/tools.sh node patched-containerd

ci: ## Run the checks that guard every change
	.ci/run

ci-all: ## Run those and the slow ones
	.ci/run all

clean: ## Remove bin/
	rm -rf bin

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "%-16s %s\n", $$1, $$2 }' Makefile

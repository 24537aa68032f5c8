# The demo, the tests and the benchmarks boot machines on this host, so they need root.

.PHONY: build workload kubectl setup demo demo-clean test test-all bench lint

STATIC := CGO_ENABLED=0 GOOS=linux go build -trimpath -ldflags='-s -w'

# Both are static, so that they run on any machine whatever this host's C library.
build:
	CGO_ENABLED=0 go build -trimpath -ldflags='-s -w' -o bin/ ./cmd/atoll
	$(STATIC) -o bin/ ./cmd/atoll-agent

# What the tests need beside the product.
workload:
	go build -ldflags='-s -w' -o bin/ ./cmd/atoll-sim
	$(STATIC) -o bin/ ./e2e/workload
	go run ./e2e/packimage atoll.invalid/workload:1 bin/workload > bin/workload.tar

kubectl: build
	bin/atoll fetch -f examples/local.yaml -o json > bin/fetched.json
	ln -sf "$$(sed -n '/"name": "kubectl"/,/}/s/.*"path": "\(.*\)",/\1/p' bin/fetched.json)" bin/kubectl

setup:
	scripts/setup.sh

demo: setup
	$(MAKE) workload kubectl
	scripts/demo.sh

demo-clean:
	bin/atoll destroy --yes -f .demo/cluster.yaml
	rm -rf .demo

# One package at a time, since the clusters of two would compete for the processors.
test:
	scripts/setup.sh tests
	go test -p 1 -count=1 -timeout 80m ./...

test-all:
	scripts/setup.sh tests
	go test -p 1 -count=1 -timeout 180m -tags long ./...
	scripts/mutate.sh

bench: setup
	go test -run '^$$' -bench . -benchtime 1x -count 3 -timeout 90m ./bench
	go test -run '^$$' -bench . -benchtime 1x ./internal/plan

lint:
	scripts/lint.sh
	go vet -tags long ./...

GOLANGCI_VERSION := v2.15.0
GOLANGCI := .tools/golangci-lint

# SQLite is machine-translated C that keeps to one goroutine. Watching it for
# races would make the tests several times as slow.
RACE := -race -gcflags=github.com/ncruces/go-sqlite3-wasm/...=-race=false

.PHONY: build test test-tools lint bench

build:
	CGO_ENABLED=0 go build -trimpath -o belay ./cmd/belay

# The race detector needs cgo, and so a C compiler.
test: test-tools
	@if [ "$$(go env CGO_ENABLED)" = 1 ] && command -v $$(go env CC | cut -d' ' -f1) >/dev/null; then \
		set -x; go test $(RACE) $(TESTFLAGS) ./...; \
	else \
		echo "No C compiler, or cgo is off: testing without the race detector."; \
		set -x; CGO_ENABLED=0 go test $(TESTFLAGS) ./...; \
	fi

test-tools:
	@scripts/install-test-tools

lint: $(GOLANGCI)
	$(GOLANGCI) run --allow-serial-runners ./...

$(GOLANGCI):
	GOBIN="$(CURDIR)/.tools" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_VERSION)

bench:
	go run ./bench

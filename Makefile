export CGO_ENABLED := 0

# Flags for the benchmark, as in: make bench BENCH=-help
BENCH ?=

# Flags for the fault tests, as in: make jepsen JEPSEN='-nodes 5 -faults pause,partition'
JEPSEN ?=

# Flags for the self-test of the fault tests, as in: make jepsen-selftest SELFTEST=-help
SELFTEST ?=

# How long make fuzz runs each target.
FUZZTIME ?= 20s

MODULES := . integration/bench

# Tools stay out of go.mod. Each is installed in a directory that is named after
# its version, so changing a pin installs it again.
GOLANGCI_LINT      := bin/tools/v2.15.0/golangci-lint
BUF                := bin/tools/v1.75.0/buf
PROTOC_GEN_GO      := bin/tools/v1.36.12/protoc-gen-go
PROTOC_GEN_GO_GRPC := bin/tools/v1.6.2/protoc-gen-go-grpc

GENERATORS := $(BUF) $(PROTOC_GEN_GO) $(PROTOC_GEN_GO_GRPC)
GENERATE   := PATH="$(CURDIR)/$(dir $(PROTOC_GEN_GO)):$(CURDIR)/$(dir $(PROTOC_GEN_GO_GRPC)):$$PATH" \
	$(BUF) generate --template .buf.gen.yaml

.PHONY: build test race race-timed race-untimed fuzz lint lint-format lint-code lint-generated generate demo bench jepsen jepsen-selftest

build:
	go build -o bin/ ./cmd/...

# Not cached: the black-box tests build the program, which the cache cannot see.
test:
	go test -count=1 ./...
	go test -C integration/bench -count=1 ./...

# The race detector is the one thing that needs a C compiler. Packages that run
# clusters take turns, since leases lapse in a process that is starved of CPU.
# Those that heed no clock use what is left meanwhile. The black-box tests and the
# testbed are left out: they drive other processes, which have no detector.
RACE    := CGO_ENABLED=1 go test -race -short -vet=off -count=1 -timeout 15m
UNTIMED := /(fsm|kv|pebbledb|jsonform|convert|plan|jepsen.*)$$
race:
	@$(MAKE) --no-print-directory -j 2 race-timed race-untimed

race-timed:
	$(RACE) -p 1 $$(go list ./... | grep -Ev '$(UNTIMED)|/integration$$')

race-untimed:
	nice -n 19 env $(RACE) -p 1 $$(go list ./... | grep -E '$(UNTIMED)' | grep -v '/testbed$$')

# Go fuzzes one target at a time. Their seeds also run in make test.
fuzz:
	@grep -rHo --include='*_test.go' '^func Fuzz[[:alnum:]_]*' . | while IFS=': ' read -r file _ target; do \
		echo "$$target in $${file%/*}"; \
		go test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 100x "$${file%/*}" || exit 1; \
	done

jepsen: build
	go run ./integration/jepsen -rangestore bin/rangestore $(JEPSEN)

jepsen-selftest:
	go run ./integration/jepsen/selftest $(SELFTEST)

demo: build
	@go run ./integration/demo -rangestore bin/rangestore

bench: build
	cd integration/bench && go run . -rangestore "$(CURDIR)/bin/rangestore" $(BENCH)

generate: $(GENERATORS)
	$(GENERATE)

lint: lint-format lint-generated lint-code

lint-format:
	@files=$$(gofmt -l .) && test -z "$$files" || { echo "run gofmt -w on:" $$files; exit 1; }

lint-code: $(GOLANGCI_LINT)
	@for module in $(MODULES); do \
		echo "go vet and golangci-lint in $$module"; \
		(cd $$module && go vet ./... && "$(CURDIR)/$(GOLANGCI_LINT)" run --config "$(CURDIR)/.golangci.yml" ./...) || exit 1; \
	done

# Generates into a scratch directory and compares both ways, which also finds a
# generated file whose source is gone.
lint-generated: $(GENERATORS)
	@fresh=$$(mktemp -d) && trap 'rm -rf "$$fresh"' EXIT && \
	$(GENERATE) --output "$$fresh" && \
	for file in $$(find . -name '*.pb.go'; cd "$$fresh" && find . -name '*.pb.go'); do \
		cmp -s "$$file" "$$fresh/$$file" || { echo "$$file is stale: run make generate, or delete it if its source is gone"; exit 1; }; \
	done

$(GOLANGCI_LINT):      PACKAGE := github.com/golangci/golangci-lint/v2/cmd/golangci-lint
$(BUF):                PACKAGE := github.com/bufbuild/buf/cmd/buf
$(PROTOC_GEN_GO):      PACKAGE := google.golang.org/protobuf/cmd/protoc-gen-go
$(PROTOC_GEN_GO_GRPC): PACKAGE := google.golang.org/grpc/cmd/protoc-gen-go-grpc
$(GOLANGCI_LINT) $(GENERATORS):
	GOBIN="$(CURDIR)/$(@D)" go install $(PACKAGE)@$(notdir $(@D))

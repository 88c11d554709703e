export CGO_ENABLED := 0

# Flags for the benchmark, as in: make bench BENCH=-help
BENCH ?=

# Flags for the fault tests, as in: make jepsen JEPSEN='-nodes 5 -faults pause,partition'
JEPSEN ?=

# Flags for the self-test of the fault tests, as in: make jepsen-selftest SELFTEST=-help
SELFTEST ?=

# How long make fuzz runs each target.
FUZZTIME ?= 20s

# What make dist builds, and where. Without -trimpath it shares the build cache of
# make build, and its programs hold this machine's paths.
PLATFORMS  ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
VERSION    ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
DIST_DIR   ?= dist
DIST_FLAGS ?= -trimpath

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

.PHONY: build dist test test-install race race-timed race-untimed fuzz lint lint-format lint-code lint-generated lint-proto api fixture generate demo bench jepsen jepsen-selftest

build:
	go build -o bin/ ./cmd/...

# The checksums are written last, so a run that fails leaves none.
dist:
	@mkdir -p "$(DIST_DIR)" && cd "$(DIST_DIR)" && rm -f SHA256SUMS rangestore_*.tar.gz
	@stage=$$(mktemp -d) && trap 'rm -rf "$$stage"' EXIT && \
	for platform in $(PLATFORMS); do \
		os=$${platform%/*} arch=$${platform#*/}; name="rangestore_$(VERSION)_$${os}_$$arch"; \
		echo "$(DIST_DIR)/$$name.tar.gz"; \
		GOOS=$$os GOARCH=$$arch go build $(DIST_FLAGS) -ldflags '-s -w -X main.version=$(VERSION)' \
			-o "$$stage/$$name/rangestore" ./cmd/rangestore && \
		cp -R README.md docs "$$stage/$$name" && \
		tar -czf "$(DIST_DIR)/$$name.tar.gz" -C "$$stage" "$$name" || exit 1; \
	done
	@cd "$(DIST_DIR)" && $$(command -v sha256sum || echo shasum -a 256) rangestore_*.tar.gz >SHA256SUMS

# Not cached: the black-box tests build the program, which the cache cannot see.
test:
	go test -count=1 ./...
	go test -C integration/bench -count=1 ./...

# Follows docs/install.md outside the checkout. What goes through git sees only
# what is committed, and stays in the module cache like any other download.
test-install:
	go test -count=1 -v -run '^TestInstall' ./integration -install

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

lint: lint-format lint-generated lint-proto lint-code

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

# What users may depend on is on record: see docs/compatibility.md.
PROTO_RECORD := integration/compat/testdata/proto.binpb
PROTO_IMAGE  := $(BUF) build --exclude-source-info --output

lint-proto: $(BUF)
	$(BUF) breaking --against $(PROTO_RECORD)
	@$(PROTO_IMAGE) - | cmp -s - $(PROTO_RECORD) || { echo "a .proto file has additions: run make api to promise them"; exit 1; }

api: $(BUF)
	test ! -e $(PROTO_RECORD) || $(BUF) breaking --against $(PROTO_RECORD)
	go test -count=1 -skip TestFixtures ./integration/compat -record
	$(PROTO_IMAGE) $(PROTO_RECORD)

fixture:
	@test -n "$(NAME)" || { echo "name it after the release, as in: make fixture NAME=v0.2.0"; exit 1; }
	go test -count=1 -run TestFixtures ./integration/compat -fixture "$(NAME)"

$(GOLANGCI_LINT):      PACKAGE := github.com/golangci/golangci-lint/v2/cmd/golangci-lint
$(BUF):                PACKAGE := github.com/bufbuild/buf/cmd/buf
$(PROTOC_GEN_GO):      PACKAGE := google.golang.org/protobuf/cmd/protoc-gen-go
$(PROTOC_GEN_GO_GRPC): PACKAGE := google.golang.org/grpc/cmd/protoc-gen-go-grpc
$(GOLANGCI_LINT) $(GENERATORS):
	GOBIN="$(CURDIR)/$(@D)" go install $(PACKAGE)@$(notdir $(@D))

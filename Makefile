TOOLS := . scripts/tools.sh
VERSION := $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
COMMIT := $(shell git describe --always --dirty --abbrev=40 --exclude '*' 2>/dev/null)
DIST := lbtune-$(VERSION)-$(shell go env GOOS)-$(shell go env GOARCH)

.PHONY: build install demo test test-quick test-race test-rocm test-gpu bench lint dist clean

build:
	go build -ldflags '-X main.commit=$(COMMIT)' -o bin/tune ./cmd/tune

install:
	go install -ldflags '-X main.commit=$(COMMIT)' ./cmd/tune

# Tunes the embedded example. Without a GPU it is compiled only.
demo: build
	@$(TOOLS) && use_cuda && bin/tune run --example column_dot --fresh

test:
	@$(TOOLS) && use_cuda && use_hip && use_fewer_headers && go test -vet=off -timeout 40m ./...

# Needs no GPU compiler, and takes under a minute.
test-quick:
	go test -short ./...

test-race:
	go test -race -short ./...

# The tests of compiling and of the stand-in GPU, with ROCm 7. Those that need another compiler are skipped.
test-rocm:
	scripts/rocm7 hipcc --version
	go test -exec '$(CURDIR)/scripts/rocm7' -count 1 -timeout 40m ./compile/... ./measure/... ./cmd/tune/internal/inspecting/...
	go test -exec '$(CURDIR)/scripts/rocm7' -count 1 -timeout 40m -run 'AHIP|Bundle' ./cmd/tune ./cmd/tune/internal/inject

# One package at a time, since some time the GPU without the tuner's lock. On an AMD GPU, those for CUDA are skipped.
GPU ?= $(shell [ -e /dev/kfd ] && ! nvidia-smi >/dev/null 2>&1 && echo amd || echo nvidia)
test-gpu:
	@$(TOOLS) && { [ $(GPU) = amd ] || use_cuda; } && LBTUNE_TEST_GPU=$(GPU) go test -p 1 -count 1 -timeout 40m -run '^TestGPU' ./...

# Times every command that needs no GPU, and prints a table. Run it on an idle machine.
bench:
	@$(TOOLS) && use_cuda && use_second_cuda && go test ./cmd/tune/benchmark -run '^$$' -bench . -benchtime 1x -timeout 30m

# Under -trimpath, checkouts share cgo's cached output, whose line directives name the checkout that made it.
lint:
	go vet ./...
	@$(TOOLS) && conda_install lint golangci-lint golangci-lint=2.12 && GOFLAGS="$$GOFLAGS -trimpath=false" "$$tools/lint/bin/golangci-lint" run ./...

# The archive carries the licences of the libraries that are linked in.
dist:
	rm -rf dist/$(DIST)
	go build -trimpath -ldflags '-s -w -X main.commit=$(COMMIT)' -o dist/$(DIST)/tune ./cmd/tune
	cp -R README.md LICENSE docs dist/$(DIST)
	go list -deps -f '{{with .Module}}{{if not .Main}}{{.Dir}}{{end}}{{end}}' ./cmd/tune | sort -u | while read -r dir; do \
		echo "== $${dir##*/}"; find "$$dir" -maxdepth 1 -type f \( -iname 'licen[cs]e*' -o -iname 'copying*' -o -iname 'notice*' \) -exec cat {} +; \
	done >dist/$(DIST)/THIRD_PARTY_LICENSES
	tar -C dist -czf dist/$(DIST).tar.gz $(DIST)

clean:
	rm -rf bin dist

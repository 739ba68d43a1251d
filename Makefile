# make            the programs, in build/bin
# make demo       a server and two agents on this machine run a Collatz batch
# make test       every test that needs no GPU
# make install    into PREFIX; also make uninstall
# make deb        Debian packages
# make dist       a relocatable tarball
# docs/development.md has the rest.

BUILD ?= build
BIN := $(BUILD)/bin
PYTHON ?= $(shell packaging/find-python)
JOBS ?= $(shell nproc)

CFLAGS ?= -O2 -g -D_FORTIFY_SOURCE=2
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla $(WERROR)
ifdef SANITIZE
CFLAGS := -O1 -g -fno-omit-frame-pointer -fsanitize=address,undefined -fno-sanitize-recover=all
endif

# The first toolkit found. CUDA_HOME=none builds the CPU back end only.
CUDA_HOME ?= $(firstword $(patsubst %/bin/nvcc,%,$(realpath $(shell command -v nvcc))) /usr/local/cuda)
CUDA_HEADER := $(wildcard $(CUDA_HOME)/include/cuda.h)
CUDA_FLAGS := $(if $(CUDA_HEADER),$(if $(filter /usr,$(CUDA_HOME)),,-isystem $(CUDA_HOME)/include))
NVCC := $(CUDA_HOME)/bin/nvcc
CUDA_SOURCES := agent/runner/cuda.c agent/runner/cuda_driver.c agent/runner/cuda_self_test.c \
	$(wildcard tests/standin/cuda_*.c)
LEFT_OUT := $(if $(CUDA_HEADER),agent/runner/cuda_absent.c,$(CUDA_SOURCES))

PACKAGES := jansson libsodium gnutls libcurl inih sqlite3 libmicrohttpd libseccomp libsystemd
PACKAGES += expat
# Only lull-idle calls these, so --as-needed keeps them out of the other programs.
PACKAGES += xcb xcb-randr xcb-sync wayland-client
# Evaluated on first use, which is after any missing packages have been installed.
PACKAGE_CFLAGS = $(eval PACKAGE_CFLAGS := $(shell pkg-config --cflags $(PACKAGES)))$(PACKAGE_CFLAGS)
COMPILE_FLAGS = -std=c11 -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -I. $(PACKAGE_CFLAGS) $(CUDA_FLAGS)
HARDENING := -fstack-protector-strong -fPIE -ffunction-sections -ffile-prefix-map="$(CURDIR)"=.
# Programs look in ../lib first, for their libraries' libraries too: `make dist` fills it.
LINK = $(CC) $(CFLAGS) -pie -pthread -Wl,--as-needed,--gc-sections,-z,relro,-z,now \
	-Wl,--disable-new-dtags,-rpath,'$$ORIGIN/../lib' $(LDFLAGS)
LIBRARIES = $(shell pkg-config --libs $(PACKAGES)) -lcsv -ldl -lm

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(filter-out $(LEFT_OUT),$(wildcard $(1))))
COMMON := $(BUILD)/obj/libcommon.a
SERVER := $(call objects,server/*.c server/*/*.c db/*.c)
AGENT := $(call objects,agent/*.c agent/work/*.c agent/os/*.c agent/idle/*.c)
RUNNER := $(call objects,agent/runner/*.c)
WORKUNITS := $(call objects,workunits/*.c)
PROGRAMS := $(BIN)/lull $(BIN)/lull-server $(BIN)/lull-agent $(BIN)/lull-runner $(BIN)/lull-idle

.PHONY: all programs apps demo test test-programs dist gpu-kit test-gpu bench-gpu lint format clean FORCE
.DELETE_ON_ERROR:

all: setup-build
	@$(MAKE) --no-print-directory -j$(JOBS) programs

# Prerequisites, since make expands a whole recipe, and so looks for Python and the libraries, before
# it runs the first line.
SETUPS := setup-build setup-test setup-bench setup-lint
.PHONY: $(SETUPS)
$(SETUPS): setup-%:
	@packaging/setup $*

programs: $(PROGRAMS)
ifeq ($(CUDA_HEADER),)
	@echo "No CUDA Toolkit was found (see CUDA_HOME), so this build computes on the CPU only."
endif

# Changes when the flags do, so that objects built with other flags are built again.
$(BUILD)/obj/flags: FORCE
	@mkdir -p $(@D)
	@echo '$(CC) $(CFLAGS) $(WARNINGS) $(CUDA_HEADER)' | cmp -s - $@ || \
		echo '$(CC) $(CFLAGS) $(WARNINGS) $(CUDA_HEADER)' >$@

$(BUILD)/obj/%.o: %.c $(BUILD)/obj/flags
	@mkdir -p $(@D)
	@echo "cc $<"
	@$(CC) $(COMPILE_FLAGS) $(WARNINGS) $(HARDENING) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c $< -o $@

# Files that are compiled in whole.
$(BUILD)/obj/workunits/compile.o $(BUILD)/obj/workunits/compile_cpu.o: $(wildcard kernels/include/*.h)
$(BUILD)/obj/db/migrate.o: $(wildcard db/migrations/*.sql)

$(COMMON): $(call objects,common/*.c)
	@rm -f $@ && $(AR) rcs $@ $^

$(BIN)/lull: $(WORKUNITS) $(COMMON)
$(BIN)/lull-server: $(SERVER) $(COMMON)
$(BIN)/lull-agent: $(AGENT) $(COMMON)
$(BIN)/lull-runner: $(RUNNER) $(BUILD)/obj/agent/os/wake.o $(COMMON)
$(PROGRAMS):
	@mkdir -p $(@D)
	@echo "link $@"
	@$(LINK) $^ $(LIBRARIES) -o $@

# lull-idle speaks each Wayland protocol whose description this machine has.
WAYLAND_PROTOCOLS ?= $(shell pkg-config --variable=pkgdatadir wayland-protocols 2>/dev/null)
PLASMA_PROTOCOLS ?= /usr/share/plasma-wayland-protocols
EXT_IDLE_XML := $(wildcard $(WAYLAND_PROTOCOLS)/staging/ext-idle-notify/ext-idle-notify-v1.xml)
KDE_IDLE_XML := $(wildcard $(PLASMA_PROTOCOLS)/idle.xml)
GENERATED := $(BUILD)/generated
PROTOCOLS := $(if $(EXT_IDLE_XML),$(GENERATED)/ext_idle.h) $(if $(KDE_IDLE_XML),$(GENERATED)/kde_idle.h)
COMPILE_FLAGS += -isystem $(GENERATED)

.PHONY: protocols
protocols $(BUILD)/obj/agent/idle/desktop/wayland.o: $(PROTOCOLS)
$(GENERATED)/ext_idle.h: $(EXT_IDLE_XML)
$(GENERATED)/kde_idle.h: $(KDE_IDLE_XML)
$(GENERATED)/ext_idle.h $(GENERATED)/kde_idle.h:
	@mkdir -p $(@D)
	@echo "wayland-scanner $<"
	@{ wayland-scanner client-header <$< && wayland-scanner private-code <$<; } >$@

$(BUILD)/obj/libagent.a: $(filter-out %/main.o,$(AGENT))
	@rm -f $@ && $(AR) qcs $@ $^

$(BIN)/lull-idle: $(call objects,agent/idle/desktop/*.c) $(BUILD)/obj/libagent.a $(COMMON)
-include $(wildcard $(BUILD)/obj/agent/idle/desktop/*.d)

APPS := $(patsubst kernels/%/app.json,$(BUILD)/bundles/%/manifest.json,$(wildcard kernels/*/app.json))
apps: $(APPS)

# What the GPU's tests and benchmarks need beside the tarball, so that they need no compiler.
BENCH_PROGRAMS := $(patsubst tests/bench/%.cu,$(BUILD)/checks/%,$(wildcard tests/bench/*.cu))
CHECKS := $(BENCH_PROGRAMS) \
	$(patsubst tests/apps/%/app.json,$(BUILD)/checks/%/manifest.json,$(wildcard tests/apps/*/app.json))

BUNDLE = @echo "bundle $*"; rm -rf $(@D); said=$$(NVCC=$(NVCC) $(BIN)/lull build $(<D) --out $(@D) 2>&1) || \
	{ echo "$$said"; exit 1; }

.SECONDEXPANSION:
$(BUILD)/bundles/%/manifest.json: $$(wildcard kernels/%/*) $(BIN)/lull
	$(BUNDLE)
$(BUILD)/checks/%/manifest.json: $$(wildcard tests/apps/%/*) $(BIN)/lull
	$(BUNDLE)

# Code for compute capability 9.0, and PTX that the driver compiles for other GPUs.
$(BENCH_PROGRAMS): $(BUILD)/checks/%: tests/bench/%.cu $(wildcard tests/bench/*.h kernels/*/*.cu)
	@mkdir -p $(@D)
	@echo "nvcc $<"
	@$(NVCC) -std=c++17 -O2 -gencode=arch=compute_90,code=sm_90 \
		-gencode=arch=compute_75,code=compute_75 -Xlinker -s -I. $< -o $@

demo: all
	@$(MAKE) --no-print-directory $(BUILD)/bundles/collatz/manifest.json
	@packaging/demo $(BUILD)

UNIT_TESTS := $(patsubst tests/unit/%.c,$(BIN)/%,$(wildcard tests/unit/test_*.c))
TESTED := $(BUILD)/obj/libtested.a

$(TESTED): $(filter-out %/main.o,$(SERVER) $(AGENT) $(RUNNER) $(WORKUNITS))
	@rm -f $@ && $(AR) qcs $@ $^

$(UNIT_TESTS): $(BIN)/%: $(BUILD)/obj/tests/unit/%.o $(call objects,tests/unit/support*.c) $(TESTED) $(COMMON)
	@mkdir -p $(@D)
	@echo "link $@"
	@$(LINK) $^ $(LIBRARIES) -lcmocka -o $@

# The stand-in NVIDIA driver, which tests/harness/standin.py drives.
STANDIN := $(BUILD)/standin/libcuda.so.1 $(BUILD)/standin/libnvidia-ml.so.1

$(BUILD)/standin/libcuda.so.1: $(wildcard tests/standin/cuda_*.c) kernels/include/lull_variant.h
$(BUILD)/standin/libnvidia-ml.so.1: tests/standin/nvml.c
$(STANDIN): tests/standin/state.c common/clock.c $(wildcard tests/standin/*.h) $(BUILD)/obj/flags
	@mkdir -p $(@D)
	@echo "link $@"
	@$(CC) $(COMPILE_FLAGS) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) -shared -fPIC -pthread \
		-Wl,-Bsymbolic,-z,now,-z,nodelete $(LDFLAGS) $(filter %.c,$^) -ldl -o $@

# The load generator that tests/bench/server.py drives.
GENERATOR := $(BIN)/server-load

$(GENERATOR): $(call objects,tests/bench/server_*.c) $(COMMON)
	@mkdir -p $(@D)
	@echo "link $@"
	@$(LINK) $^ $(LIBRARIES) -o $@

# The fleet simulator. SIM_ARGS='--seed 2 adaptive' picks a seed and scenarios.
SIM := $(BIN)/sim

$(SIM): $(call objects,tests/sim/*.c) $(filter-out %/main.o,$(SERVER)) $(COMMON)
	@mkdir -p $(@D)
	@echo "link $@"
	@$(LINK) $^ $(LIBRARIES) -o $@

.PHONY: sim
sim: setup-build
	@$(MAKE) --no-print-directory -s -j$(JOBS) $(SIM) >&2
	@$(SIM) $(SIM_ARGS)

test-programs: programs $(SIM) $(GENERATOR) $(UNIT_TESTS) $(if $(CUDA_HEADER),$(STANDIN))

# PYTEST_ARGS picks tests, as in: make test PYTEST_ARGS='-k quorum'
RUN_PYTHON = PYTHONDONTWRITEBYTECODE=1 PYTHONPATH=tests $(PYTHON)
# Most tests spend their time waiting. PYTEST_ARGS='-n 0' runs them one at a time.
SIDE_BY_SIDE = $(shell $(PYTHON) -c 'import xdist' 2>/dev/null && echo --numprocesses=$$(($(JOBS) * 2)) \
	--maxprocesses=8 --dist=loadfile)

test: setup-test
	@$(MAKE) --no-print-directory -j$(JOBS) test-programs
	@LULL_BUILD=$(BUILD) $(RUN_PYTHON) -m pytest tests/unit tests/e2e tests/compat $(SIDE_BY_SIDE) $(PYTEST_ARGS)

.PHONY: bench-server bench-web bench-files bench-connections bench-backup bench-limits fault-run
RUN_BENCH = LULL_BUILD=$(BUILD) $(RUN_PYTHON) tests/bench/$(1).py $(BENCH_ARGS)

bench-server bench-web: bench-%: setup-bench all
	@$(MAKE) --no-print-directory -s -j$(JOBS) $(GENERATOR)
	@$(call RUN_BENCH,$*)

bench-connections bench-backup: bench-%: setup-bench all
	@$(call RUN_BENCH,$*)

# These use what the tests use. Where the object store cannot be had, they say what that leaves out.
bench-files bench-limits fault-run: setup-test
	@packaging/setup store || true
	@$(MAKE) --no-print-directory -j$(JOBS) test-programs
	@$(call RUN_BENCH,$(if $(filter fault-run,$@),fault_run,$(@:bench-%=%)))

dist: all
	@$(MAKE) --no-print-directory -j$(JOBS) apps $(if $(CUDA_HEADER),$(CHECKS))
	@packaging/dist $(BUILD)
	@$(if $(CUDA_HEADER),cp -R $(BUILD)/checks $(BUILD)/dist/)

# On a machine that cannot build, these two run what `make dist` left in build/dist elsewhere.
gpu-kit:
	@if packaging/setup --check build; then $(MAKE) --no-print-directory dist; \
	elif [ ! -x $(BUILD)/dist/lull/bin/lull ]; then \
		echo "This machine cannot build lull. Run 'make dist' on one that can, and copy $(BUILD)/dist here."; \
		exit 1; fi

test-gpu: gpu-kit
	@LULL_BUILD=$(BUILD)/dist/lull $(RUN_PYTHON) -m pytest tests/gpu $(PYTEST_ARGS)

bench-gpu: gpu-kit
	@LULL_BUILD=$(BUILD)/dist/lull $(RUN_PYTHON) tests/bench/gpu.py $(BENCH_ARGS)

include packaging/install.mk
-include web/web.mk web/lint.mk
-include tests/fuzz/fuzz.mk
-include tests/programs/programs.mk

C_FILES = $(shell find agent common db kernels server tests workunits -name '*.[ch]' -o -name '*.cu')

lint: setup-lint
	@$(MAKE) --no-print-directory -s protocols
	@clang-format --dry-run --Werror $(C_FILES)
	shellcheck .ci/run $$(grep -rlE '^#!.*sh$$' packaging)
	flake8
	@echo clang-tidy
	@printf '%s\n' $(filter-out $(if $(CUDA_HEADER),,$(CUDA_SOURCES)),$(filter %.c,$(C_FILES))) | \
		xargs -P $(JOBS) -I{} clang-tidy --quiet {} -- $(COMPILE_FLAGS) -fno-caret-diagnostics

format:
	@clang-format -i $(C_FILES)

clean:
	rm -rf $(BUILD)

-include $(wildcard $(BUILD)/obj/*/*.d $(BUILD)/obj/*/*/*.d)

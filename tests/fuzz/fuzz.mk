# make fuzz [FUZZ='link sync'] [FUZZ_SECONDS=300]    libFuzzer, under ASan and UBSan
# The same targets are also built as replay_NAME, which `make test` runs and which need no clang.

FUZZ_TARGETS := $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZ ?= $(FUZZ_TARGETS)
FUZZ_SECONDS ?= 300
FUZZ_CC ?= clang
# Older versions of clang leave out the macro, which common/arena.c looks for.
FUZZ_CFLAGS := -O1 -g -fno-omit-frame-pointer -fsanitize=fuzzer-no-link,address,undefined \
	-fno-sanitize-recover=all -D__SANITIZE_ADDRESS__=1

FUZZERS := $(FUZZ_TARGETS:%=$(BIN)/fuzz_%)
REPLAYERS := $(FUZZ_TARGETS:%=$(BIN)/replay_%)
FUZZ_SHARED := $(filter-out tests/fuzz/fuzz_% %/libfuzzer.c %/replay.c,$(wildcard tests/fuzz/*.c))
FUZZ_LIBRARY := $(BUILD)/obj/libfuzz.a

$(FUZZ_LIBRARY): $(call objects,$(FUZZ_SHARED))
	@rm -f $@ && $(AR) qcs $@ $^

$(FUZZERS): $(BIN)/fuzz_%: $(BUILD)/obj/tests/fuzz/fuzz_%.o $(BUILD)/obj/tests/fuzz/libfuzzer.o
$(FUZZERS): override LDFLAGS += -fsanitize=fuzzer
$(REPLAYERS): $(BIN)/replay_%: $(BUILD)/obj/tests/fuzz/fuzz_%.o $(BUILD)/obj/tests/fuzz/replay.o
$(FUZZERS) $(REPLAYERS): $(FUZZ_LIBRARY) $(TESTED) $(COMMON)
	@mkdir -p $(@D)
	@echo "link $@"
	@$(LINK) $(filter %.o,$^) $(filter %.a,$^) $(LIBRARIES) -o $@

# Calls that a target answers by itself.
$(BIN)/fuzz_link $(BIN)/replay_link: override LDFLAGS += -Wl,--wrap=request_header
$(BIN)/fuzz_checkpoint $(BIN)/replay_checkpoint: override LDFLAGS += -Wl,--wrap=log_line

test-programs: $(REPLAYERS)

.PHONY: fuzz fuzzers
fuzzers:
	$(if $(filter-out $(FUZZ_TARGETS),$(FUZZ)),$(error FUZZ takes any of: $(FUZZ_TARGETS)))
	@packaging/setup fuzz
	@$(MAKE) --no-print-directory -j$(JOBS) BUILD=$(BUILD)/fuzz CC=$(FUZZ_CC) CUDA_HOME=none \
		CFLAGS='$(FUZZ_CFLAGS)' WARNINGS= $(FUZZ:%=$(BUILD)/fuzz/bin/fuzz_%)

fuzz: fuzzers
	@tests/fuzz/run $(BUILD)/fuzz '$(FUZZ_SECONDS)' $(FUZZ)

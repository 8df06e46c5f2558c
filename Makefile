# `make` builds build/weir. `make help` lists the rest.

BUILD ?= build
CFLAGS ?= -O2 -g
PYTHON ?= /usr/bin/python3
JOBS := $(shell nproc)
PREFIX ?= /usr/local
MBEDTLS3 ?= $(BUILD)/portability/mbedtls
# For a cross build: what runs the tools that it compiles, such as qemu-aarch64.
EMULATOR ?=
FUZZ_SECONDS ?= 10
FUZZ_BUILD ?= $(BUILD)/fuzz
# Folders that get -O1 whatever CFLAGS says, for a build that is otherwise not optimised.
HOT :=
# The objects of the static programs, which cannot be sanitized. A finished plain build will do.
UNSANITIZED ?= $(BUILD)$(if $(SANITIZE),/guest)

WARNINGS := -Werror -Wall -Wextra -Wshadow -Wformat=2 -Wundef -Wvla -Wstrict-prototypes \
	-Wmissing-prototypes -Wno-missing-field-initializers
IS_X86 := $(filter x86_64-%,$(shell $(CC) -dumpmachine))
# A plain char is unsigned there unless told otherwise.
FOR_AARCH64 := -mbranch-protection=standard -fsigned-char
HARDENING := -fPIE -fstack-protector-strong -fstack-clash-protection -U_FORTIFY_SOURCE \
	$(if $(SANITIZE),,-D_FORTIFY_SOURCE=3) \
	$(if $(IS_X86),-fcf-protection,$(FOR_AARCH64))
# gcc defines that macro itself.
SANITIZERS := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all) \
	$(if $(findstring address,$(SANITIZE)),-D__SANITIZE_ADDRESS__=1)
LANGUAGE := -std=gnu11 -D_GNU_SOURCE -I. -I$(BUILD)
COMPILE = $(CC) $(LANGUAGE) $(WARNINGS) $(HARDENING) $(SANITIZERS) $(CPPFLAGS) $(CFLAGS)
# Relocating the sanitizers' tables and loading their libraries would take two fifths of each start.
# clang links those statically unasked.
POSITION = $(if $(SANITIZE),-no-pie $(if $(IS_CLANG),,-static-libasan -static-libubsan),-pie)
IS_CLANG = $(findstring clang,$(shell $(CC) --version))
# Packed relocations load sooner. The linker has them for aarch64 only from binutils 2.43.
PACKING := $(if $(IS_X86),$(if $(SANITIZE),,-z pack-relative-relocs))
LINK = $(CC) $(SANITIZERS) $(CFLAGS) $(POSITION) $(PACKING) -Wl,-z,relro,-z,now,-z,noexecstack,--as-needed $(LDFLAGS)
LIBRARIES := -lsqlite3 -ljansson -lmbedx509 -lmbedcrypto -lsodium -levent_core -lz
# Loading these takes a tenth of a short session. SHARED=1 is for packagers, and for distributions
# without static libraries.
ifndef SHARED
LIBRARIES := -Wl,-Bstatic $(LIBRARIES) -Wl,-Bdynamic -lm
endif

# Only the gateway loads these: they would double the time that a short session takes.
GATEWAY_LIBRARIES := -lcurl -lnghttp2 -lssl -lcrypto -lz -lbrotlidec -lzstd -lseccomp
UNPACK_LIBRARIES := -larchive -lcrypto -lseccomp

files = $(sort $(shell find $(1) -name node_modules -prune -o -type f -name '$(2)' -print))
objects = $(patsubst %.c,$(BUILD)/%.o,$(filter-out $(NOT_IN_LIBRARIES),$(call files,$(1),*.c)))
NOT_IN_LIBRARIES := broker/mcp/static_relay.c unpack/main.c
NOT_IN_LIBRARIES += broker/main.c net-gateway/main.c shell-shim/sandbox/filter_rules.c vm/guest/%

# In the order that the linker needs: each part uses only those after it.
PARTS := broker unpack vm shell-shim net-gateway mcp-proxy policy-lang common
ARCHIVES := $(PARTS:%=$(BUILD)/%.a)
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(call files,tests/unit,*_test.c))
FUZZERS := $(patsubst %.c,$(BUILD)/%,$(call files,tests/fuzz,*_fuzz.c))
BENCH_DRIVERS := $(patsubst %.c,$(BUILD)/%,$(call files,tests/bench,*.c))
TEST_PROGRAMS := $(patsubst %.c,$(BUILD)/%,$(call files,tests/programs,*.c))

.PHONY: all help packages vm-image sdk demo test test-programs bench lint lint-c lint-scripts fuzz fuzzers mutants sweep soak clean
.SECONDARY:
.SECONDEXPANSION:
.DELETE_ON_ERROR:

all: $(BUILD)/weir

$(BUILD)/weir: $(BUILD)/broker/main.o $(ARCHIVES)
	$(LINK) -o $@ $^ $(LIBRARIES)

$(BUILD)/net-gateway/program: $(addprefix $(BUILD)/,net-gateway/main.o net-gateway.a mcp-proxy.a common.a)
	$(LINK) -o $@ $^ $(LIBRARIES) $(GATEWAY_LIBRARIES)

# weir carries the gateway inside it, so that there is no second file for an agent to replace.
$(BUILD)/broker/network/launch.o: $(BUILD)/net-gateway/program

$(BUILD)/unpack/program: $(addprefix $(BUILD)/,unpack/main.o unpack.a shell-shim.a common.a)
	$(LINK) -o $@ $^ $(LIBRARIES) $(UNPACK_LIBRARIES)

$(BUILD)/broker/image/unpacker.o: $(BUILD)/unpack/program

# It runs in images, so it is static, and therefore never sanitized.
RELAY_SOURCES := $(addprefix broker/,mcp/static_relay.c mcp/relay.c api/inside.c cli/options.c) \
	$(addprefix broker/hook/,dialect.c event.c guard.c hook.c patch.c) \
	$(addprefix mcp-proxy/,record.c json/scan.c json/strings.c json/value.c)
$(BUILD)/broker/mcp/static_relay: $(RELAY_SOURCES:%.c=$(UNSANITIZED)/%.o) \
		$(BUILD)/guest/shared.a
	@mkdir -p $(@D)
	$(LINK_GUEST) -o $@ $^ -lmbedcrypto

$(BUILD)/broker/image/image.o: $(BUILD)/broker/mcp/static_relay

$(BUILD)/%.a: $$(call objects,$$*)
	@rm -f $@
	$(AR) qcs $@ $^

# Data that a folder's sources embed lies in its data/.
$(BUILD)/%.o: %.c $$(wildcard $$(dir $$*)data/*)
	@mkdir -p $(@D)
	$(COMPILE) -Wa,-I$(BUILD) -MMD -MP -c -o $@ $<

$(foreach folder,$(HOT),$(BUILD)/$(folder)/%.o): override CFLAGS += -O1

$(BUILD)/shell-shim/sandbox/filter.o: $(BUILD)/shell-shim/sandbox/filter_programs.h

$(BUILD)/shell-shim/sandbox/filter_programs.h: $(BUILD)/shell-shim/sandbox/filter_rules
	$(EMULATOR) $< > $@

$(BUILD)/shell-shim/sandbox/filter_rules: shell-shim/sandbox/filter_rules.c shell-shim/process/lineage.h
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(WARNINGS) -o $@ $< -lseccomp

# The guest's init is static, so it is never sanitized. `weir` carries it too.
GUEST_SOURCES := $(wildcard vm/guest/*.c)
GUEST_SHARED := $(filter-out $(NOT_IN_LIBRARIES),$(call files,vm/link shell-shim common,*.c))
GUEST_OBJECTS := $(GUEST_SOURCES:%.c=$(BUILD)/guest/%.o) $(BUILD)/guest/shared.a
LINK_GUEST = $(CC) -static-pie -s -Wl,-z,relro,-z,now,-z,noexecstack $(LDFLAGS)
$(BUILD)/vm/host/guest.o: $(BUILD)/guest/init

$(BUILD)/guest/init: $(GUEST_OBJECTS)
	$(LINK_GUEST) -o $@ $^ -lmbedcrypto

$(BUILD)/guest/shared.a: $(GUEST_SHARED:%.c=$(UNSANITIZED)/%.o)
	@mkdir -p $(@D) && rm -f $@
	$(AR) qcs $@ $^

$(BUILD)/guest/%.o: SANITIZERS :=
$(BUILD)/guest/%.o: %.c | $(BUILD)/shell-shim/sandbox/filter_programs.h
	@mkdir -p $(@D)
	$(COMPILE) -MMD -MP -c -o $@ $<

# The guest's init carries the exec lock's programs. clang has no kernel headers for their target.
CLANG ?= clang
BPF_LANGUAGE := -target bpf -std=gnu11 -ffreestanding -I. \
	-idirafter /usr/include/$(shell uname -m)-linux-gnu
$(BUILD)/vm/guest/lock.o $(BUILD)/guest/vm/guest/lock.o: $(BUILD)/vm/guest/bpf/loader.h

$(BUILD)/vm/guest/bpf/loader.h: $(BUILD)/vm/guest/bpf/make_loader $(BUILD)/vm/guest/bpf/lock.bpf
	$(EMULATOR) $^ > $@

$(BUILD)/vm/guest/bpf/make_loader: vm/guest/bpf/make_loader.c
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(WARNINGS) -o $@ $< -lbpf -lseccomp

$(BUILD)/vm/guest/bpf/lock.bpf: vm/guest/bpf/lock.c shell-shim/exec/token.h
	@mkdir -p $(@D)
	$(CLANG) $(BPF_LANGUAGE) $(WARNINGS) -Wno-missing-prototypes -O2 -g -c -o $@ $<

# A test named policy_* links the policy library alone, with any helpers in tests/policy.
POLICY_ONLY = $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/policy/*.c)) \
	$(BUILD)/policy-lang.a $(BUILD)/common.a
# One named conversation_* links the MCP library alone, with the host in tests/conversation.
MCP_ONLY = $(BUILD)/tests/conversation/script.o $(BUILD)/mcp-proxy.a $(BUILD)/common.a
under_test = $(or $(if $(filter policy_%,$(1)),$(POLICY_ONLY)),\
	$(if $(filter lock,$(1)),$(BUILD)/vm/guest/lock.o $(BUILD)/common.a),\
	$(if $(filter conversation_%,$(1)),$(MCP_ONLY)),$(ARCHIVES))

$(BUILD)/tests/unit/%_test: $$@.o $(BUILD)/tests/unit/unit_main.o $$(call under_test,$$*)
	$(LINK) -o $@ $^ $(LIBRARIES) $(GATEWAY_LIBRARIES) $(UNPACK_LIBRARIES)

# These stand in for the functions through which their parsers get input.
$(BUILD)/tests/fuzz/process_fuzz: WRAPPED := file_read fopen opendir memory_read ptrace
$(BUILD)/tests/fuzz/state_files_fuzz: WRAPPED := file_read file_read_opened file_replace vm_try
$(BUILD)/tests/fuzz/host_text_fuzz: WRAPPED := file_read tool_run run_git_with waitpid

$(BUILD)/tests/fuzz/%_fuzz: $$@.o $$(call under_test,$$*)
	$(LINK) -fsanitize=fuzzer $(WRAPPED:%=-Wl,--wrap=%) -o $@ $^ $(LIBRARIES) $(GATEWAY_LIBRARIES) $(UNPACK_LIBRARIES)

$(BENCH_DRIVERS): %: %.o $(ARCHIVES)
	$(LINK) -o $@ $^ $(LIBRARIES)

# The programs that tests run inside and around the sandbox are never sanitized.
$(BUILD)/tests/programs/%: tests/programs/%.c
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(WARNINGS) -O1 -o $@ $< $($*_FLAGS)
payload_FLAGS := -static -pthread
greedy_FLAGS := -static -pthread
interrupted_FLAGS := -pthread
bare_init_FLAGS := -static
without_FLAGS := -lseccomp
static_get_FLAGS := -static -lresolv
timed_client_FLAGS := -lcurl
shift_date_FLAGS := -shared -fPIC
slow_disk_FLAGS := -shared -fPIC
bad_luck_FLAGS := -shared -fPIC
saboteur_FLAGS := -shared -fPIC -static-libgcc

# Inits whose shim is faulty, with the exec lock and without it.
TEST_GUESTS := $(BUILD)/tests/guest/locked $(BUILD)/tests/guest/unlocked
$(TEST_GUESTS): WRAPPED := execs_on_exec execs_on_stop task_give_token
$(BUILD)/tests/guest/unlocked: WRAPPED += lock_load
$(TEST_GUESTS): $(BUILD)/guest/tests/guest/faulty.o $(GUEST_OBJECTS)
	@mkdir -p $(@D)
	$(LINK_GUEST) $(WRAPPED:%=-Wl,--wrap=%) -o $@ $^ -lmbedcrypto

# An init that has no shim, and runs the command as the guest's root.
TAKEN_OVER := $(BUILD)/tests/guest/taken_over
$(TAKEN_OVER): WRAPPED := shim_start boot_open_link lock_load
$(TAKEN_OVER): $(BUILD)/guest/tests/guest/taken_over.o $(GUEST_OBJECTS)
	@mkdir -p $(@D)
	$(LINK_GUEST) $(WRAPPED:%=-Wl,--wrap=%) -o $@ $^ -lmbedcrypto

# No compiler flag changes these, so all builds share them.
SDK_PACKAGES := build/sdk/.built
SDK_TOOLS := sdk/typescript/node_modules/.bin
sdk/typescript/dist/index.js: $(wildcard sdk/typescript/src/* sdk/typescript/*.json)
	rm -rf $(@D)
	$(SDK_TOOLS)/tsc --project sdk/typescript

$(SDK_PACKAGES): sdk/typescript/dist/index.js $(wildcard sdk/python/*.toml sdk/python/weir/*.py) docs/reference/sdks.md
	PYTHON=$(PYTHON) scripts/build-sdks $(@D)
	@touch $@

test-programs: $(BUILD)/weir $(UNIT_TESTS) $(TEST_PROGRAMS) $(TEST_GUESTS) $(TAKEN_OVER) \
	$(BUILD)/tests/bench/long_history
fuzzers: $(FUZZERS)

# The targets below install what they need, so they build in a make of their own.
BUILD_NOW = $(MAKE) --no-print-directory -s -j$(JOBS)
BUILD_VM_IMAGE = $(BUILD)/weir vm setup --output $(BUILD)/vm-image

packages: ## Install what building needs
	@scripts/install-packages build

.PHONY: install uninstall deb deb-test portability
install: all ## Install Weir, its manual and completions under PREFIX (/usr/local), within DESTDIR
	@PYTHON=$(PYTHON) packaging/install $(BUILD) "$(PREFIX)" "$(DESTDIR)"

uninstall: ## Remove what `make install` wrote, given the same PREFIX and DESTDIR
	@packaging/uninstall "$(DESTDIR)$(PREFIX)"

# With shared libraries, so that the distribution's fixes to them reach Weir.
deb: ## Build a package for this release of Debian or Ubuntu, in build/
	@scripts/install-packages build deb
	@$(BUILD_NOW) all BUILD=$(BUILD)/deb SHARED=1 CFLAGS=-O2 LDFLAGS=-s
	@PYTHON=$(PYTHON) packaging/build-deb $(BUILD)/deb $(BUILD)

deb-test: deb ## Check that package with lintian, and run the demos from it without installing it
	@scripts/install-packages demo deb-test
	@WEIR_BUILD=$(BUILD)/deb WEIR_DEB=$$(ls -t $(BUILD)/weir_*.deb | head -1) \
		$(PYTHON) -m pytest tests/e2e/test_install.py::test_the_package

portability: ## Build with gcc and clang against mbedTLS 3 and run the demos; QUICK=1 compiles a part
	@scripts/install-packages build demo
	@scripts/check-builds $(BUILD)/portability $(MBEDTLS3) $(if $(QUICK),quick)

vm-image: ## Build the microVM's guest image beside build/weir
	@scripts/install-packages build vm
	@$(BUILD_NOW) all
	@$(BUILD_VM_IMAGE)

sdk: ## Build the Python and TypeScript SDKs' packages in build/sdk
	@scripts/install-packages sdk
	@scripts/install-npm-packages sdk/typescript
	@$(BUILD_NOW) $(SDK_PACKAGES)

demo: $(if $(filter vm,$(ISOLATION)),vm-image) ## Show the push gate and a budget of MCP calls; ISOLATION=vm runs them in microVMs
	@scripts/install-packages build demo
	@$(BUILD_NOW) all
	@examples/push-gate.sh $(BUILD)/weir
	@examples/mcp-budget.sh $(BUILD)/weir

test: ## Run the tests; TESTS= takes pytest's arguments, SANITIZE= the compiler's, ISOLATION= vm
	@scripts/install-packages build test vm
	@scripts/install-npm-packages tests/mcp examples/strands tests/agents || \
		echo "The tests that need those packages will be skipped."
	@$(MAKE) --no-print-directory sdk || echo "The tests that need the SDKs' packages will be skipped."
	@$(BUILD_NOW) test-programs
	@$(BUILD_VM_IMAGE) || echo "Without a guest image, the tests in a microVM will be skipped."
	@WEIR_BUILD=$(BUILD) $(PYTHON) -m pytest -n $$(($(JOBS) * 2)) $(ISOLATION:%=--isolation=%) $(TESTS)

.PHONY: test-aarch64
test-aarch64: TESTS ?= $(addprefix tests/e2e/test_,exec.py file_changes.py kernel.py)
test-aarch64: ## Cross-compile on Debian, and run TESTS in an emulated aarch64 machine
	@scripts/install-packages build aarch64
	@scripts/test-aarch64 $(BUILD)/aarch64 $(TESTS)

bench: vm-image sdk ## Measure Weir beside its peers and no sandbox; BENCH= names some, such as peers
	@scripts/install-packages build bench
	@scripts/install-npm-packages tests/mcp
	@scripts/install-packages peers || echo "The peers that need those packages will be left out."
	@scripts/install-npm-packages tests/bench || echo "sandbox-runtime will be left out."
	@$(BUILD_NOW) all $(BENCH_DRIVERS) $(addprefix $(BUILD)/tests/programs/,timed_client bare_init)
	@PYTHONPATH=tests/e2e $(PYTHON) tests/bench/bench.py $(BUILD)/weir $(BENCH)

fuzz: ## Run each fuzzer for FUZZ_SECONDS
	@scripts/install-packages build fuzz
	@$(BUILD_NOW) fuzzers CC=clang BUILD=$(FUZZ_BUILD) SANITIZE=address,undefined,fuzzer-no-link
	@scripts/run-fuzzers $(FUZZ_SECONDS) $(FUZZERS:$(BUILD)/%=$(FUZZ_BUILD)/%)

sweep: vm-image ## Fail each system call and allocation of a session in turn; SWEEP=--help shows how to do fewer
	@scripts/install-packages build test
	@$(BUILD_NOW) all $(addprefix $(BUILD)/tests/programs/,saboteur without)
	@WEIR_BUILD=$(BUILD) PYTHONPATH=tests/e2e $(PYTHON) tests/endurance/sweep.py $(SWEEP)

soak: ## Put a million mixed actions, or ACTIONS=, through one session, and see that nothing grows
	@scripts/install-packages build test
	@$(BUILD_NOW) all
	@WEIR_BUILD=$(BUILD) PYTHONPATH=tests/e2e $(PYTHON) tests/endurance/soak.py $(ACTIONS)

mutants: ## Take out each mechanism behind a promise, and see its test fail; MUTANTS= picks by name
	@scripts/install-packages build test
	@$(BUILD_NOW) all $(TEST_PROGRAMS)
	@$(PYTHON) tests/mutants/mutants.py $(BUILD) $(MUTANTS)

C_FILES = $(call files,$(PARTS) tests,*.[ch])

# Of each function's paths. The analyser's own default, 225000, takes four times as long.
ANALYZER_NODES ?= 50000

lint: ## Run clang-format, clang-tidy, flake8, mypy, tsc, ESLint and shellcheck
	@scripts/install-packages build lint
	@scripts/install-npm-packages tests/mcp sdk/typescript
	@$(BUILD_NOW) lint-c lint-scripts

lint-c: $(BUILD)/shell-shim/sandbox/filter_programs.h $(BUILD)/vm/guest/bpf/loader.h
	@scripts/check-includes
	@clang-format --dry-run --Werror $(C_FILES)
	@printf '%s\n' $(filter-out vm/guest/bpf/lock.c,$(filter %.c,$(C_FILES))) | \
		xargs -P$(JOBS) -n8 sh -c 'clang-tidy --quiet "$$@" -- $(LANGUAGE) -fno-caret-diagnostics \
		-Xclang -analyzer-config -Xclang max-nodes=$(ANALYZER_NODES)' sh
	@clang-tidy --quiet vm/guest/bpf/lock.c -- $(BPF_LANGUAGE) -fno-caret-diagnostics

lint-scripts: sdk/typescript/dist/index.js
	@$(PYTHON) -m flake8 conftest.py tests examples sdk packaging
	@$(PYTHON) -m mypy --strict --no-error-summary --cache-dir=$(BUILD)/mypy examples sdk/python/weir \
		packaging/reference
	@cd tests/mcp && node_modules/.bin/eslint
	@$(SDK_TOOLS)/eslint --config sdk/typescript/eslint.config.js sdk/typescript tests/sdk examples/strands \
		broker/audit/ui/data tests/bench
	@shellcheck .ci/run scripts/* examples/*.sh packaging/*install packaging/build-deb packaging/debian/p*

help:
	@sed -n 's/^\([a-z0-9-]*\):.*## /make \1\t/p' Makefile | expand -t 16

clean: ## Remove what was built
	rm -rf $(BUILD) sdk/typescript/dist

-include $(shell find $(addprefix $(BUILD)/,$(PARTS) guest tests) -name '*.d' 2>/dev/null)

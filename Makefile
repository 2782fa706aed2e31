# make         builds build/skald, and installs nothing
# make install under PREFIX (/usr/local) in DESTDIR; make deb builds build/skald_*.deb
# make demo    three payments, one of them through a crash
# make test    the specs; SPEC=spec/x_spec.lua runs one file
# make bench   see docs/performance.md
# make lint, make sanitize, make tsan, make fuzz, make soak, make format
#
# They need GCC 16, which CC can name. All but the first two install the Debian packages
# that they lack.

BUILD ?= build
CFLAGS ?= -O3 -g -flto=auto -fno-plt
SPEC ?= spec
PREFIX ?= /usr/local
# The static Lua is a little faster; LUA=-llua5.4 links the shared one.
LUA ?= -l:liblua5.4.a
# Empty only under a sanitizer, which brings its own.
ALLOCATOR ?= -Wl,--no-as-needed -lmimalloc
# POSTGRES= builds without it.
POSTGRES ?= $(shell pkg-config --exists libpq && echo libpq)

LIBRARIES := lua5.4 sqlite3 libcurl libevent_core libevent_extra json-c libcrypto libedit $(POSTGRES)
WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wmissing-prototypes -Wvla \
  -Wno-unused-parameter -Wno-missing-field-initializers
COMPILE_FLAGS = -std=c23 -D_GNU_SOURCE -iquote interp -iquote bindings $(WARNINGS) \
  $(if $(POSTGRES),-DSKALD_POSTGRES) $(if $(ALLOCATOR),-DSKALD_MIMALLOC) \
  $(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(LIBRARIES)))
# The C modules that busted loads find Lua in the program.
LINK_FLAGS = -pthread '-Wl,--export-dynamic-symbol=lua*' \
  $(patsubst -llua5.4,$(LUA),$(shell pkg-config --libs $(LIBRARIES))) -lunistring -lm $(ALLOCATOR)

C_FILES := $(sort $(shell find interp bindings spec -name '*.[ch]'))
SOURCES := $(filter-out spec/% $(if $(POSTGRES),,interp/store/postgres/%),$(filter %.c,$(C_FILES)))
EMBEDDED := $(sort $(shell find stdlib interp/api/console interp/api/openapi.json interp/starter \
  -type f -not -path 'stdlib/types/*'))
objects = $(patsubst %.c,$(BUILD)/objects/%.o,$(1))

# Of the linters and the fuzzer. interp/packages.sh installs the same.
LLVM := 22
PACKAGES := sh interp/packages.sh
# $(call require,NAME,MAJOR VERSION,COMMAND THAT PRINTS THE VERSION,ADVICE)
require = found=$$($(3) | grep -oE '[0-9]+' | head -n 1); [ "0$$found" -ge $(2) ] || \
  { echo "This needs $(1) $(2) or later, but '$(3)' gives $${found:-nothing}. $(4)" >&2; exit 1; }
SUBMAKE := $(MAKE) --no-print-directory -j$(shell nproc)

.PHONY: all programs install deb demo test sanitize tsan fuzz soak bench lint format clean check-packages
.DELETE_ON_ERROR:

all: $(BUILD)/skald

programs: $(BUILD)/skald $(patsubst spec/support/%.c,$(BUILD)/%.so,$(wildcard spec/support/*.c))

# Only the number is checked, so that the fuzzer's clang passes too.
check-packages:
	@$(call require,GCC,16,$(CC) -dumpversion,See docs/keeping.md.)
	@$(PACKAGES) check build

$(BUILD)/skald: $(call objects,$(SOURCES)) $(BUILD)/objects/embedded-files.o
	@echo "link $@"
	@$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LINK_FLAGS)

$(BUILD)/%.so: spec/support/%.c | check-packages
	@mkdir -p $(@D)
	@$(CC) $(COMPILE_FLAGS) -O2 -shared -fPIC -o $@ $< -Wl,--as-needed -lsqlite3

$(BUILD)/objects/%.o: %.c Makefile | check-packages
	@echo "cc $<"
	@mkdir -p $(@D)
	@$(CC) $(COMPILE_FLAGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

# libpq may have been installed since the last build.
$(call objects,interp/store/database.c): $(BUILD)/with-$(or $(POSTGRES),no-libpq)
$(BUILD)/with-%:
	@mkdir -p $(@D) && rm -f $(BUILD)/with-* && touch $@

# The folders too, so that removing a module rebuilds it.
$(BUILD)/objects/embedded-files.o: interp/base/embed.lua $(EMBEDDED) $(sort $(dir $(EMBEDDED))) \
  interp/base/embedded.h interp/base/bytes.h Makefile | check-packages
	@echo embed
	@mkdir -p $(@D)/bytecode
	@lua5.4 interp/base/embed.lua $(@D)/bytecode $(EMBEDDED) >$(@:.o=.c)
	@$(CC) $(COMPILE_FLAGS) --embed-dir=. -c -o $@ $(@:.o=.c)

install: all
	@sh interp/package/install.sh $(BUILD)/skald '$(PREFIX)' '$(DESTDIR)'

deb:
	@$(PACKAGES) install build libpq deb
	@$(SUBMAKE) -s all
	@sh interp/package/deb.sh $(BUILD)/skald $(BUILD)

# Debian has it only in the package of the server, which installing would start.
build/promtool:
	@mkdir -p $(@D)
	@$(PACKAGES) extract prometheus ./usr/bin/promtool $@

demo:
	@$(PACKAGES) install build demo
	@$(SUBMAKE) -s all
	@bash sagas/demo.sh $(BUILD)/skald

test:
	@$(PACKAGES) install build libpq postgres demo deb test
	@$(SUBMAKE) programs build/promtool
	SKALD_BUILD=$(abspath $(BUILD)) sh spec/support/run.sh $(BUILD)/skald $(SPEC)

# Installing and packaging are for the plain build: a sanitizer's libraries may be in no package.
sanitize: export UNWANTED_TAG = no_asan
sanitize: export LSAN_OPTIONS = suppressions=$(CURDIR)/spec/support/leaks.supp:print_suppressions=0
sanitize:
	@$(MAKE) --no-print-directory test BUILD=$(BUILD)/sanitize ALLOCATOR= \
	  CFLAGS='-O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all'

# TSan holds back the signal that stops an endless script, and runs out of memory in 1,000 reloads.
tsan: export UNWANTED_TAG = no_tsan
tsan: export TSAN_OPTIONS = halt_on_error=1
tsan: SPEC = $(addprefix spec/system/,$(addsuffix _spec.lua,api http nodes operating payment postgres reload))
tsan:
	@$(MAKE) --no-print-directory test BUILD=$(BUILD)/sanitize-threads ALLOCATOR= SPEC='$(SPEC)' \
	  CFLAGS='-O1 -g -fsanitize=thread'

$(BUILD)/fuzzer: $(call objects,spec/fuzz/main.c $(filter-out interp/cli/main.c,$(SOURCES))) \
  $(BUILD)/objects/embedded-files.o
	@$(CC) $(CFLAGS) -fsanitize=fuzzer -o $@ $^ $(LINK_FLAGS)

fuzz: FUZZ_SECONDS ?= 60
fuzz:
	@$(PACKAGES) install build fuzz
	@$(SUBMAKE) -s all
	@$(SUBMAKE) -s $(BUILD)/fuzz/fuzzer BUILD=$(BUILD)/fuzz CC=clang-$(LLVM) ALLOCATOR= \
	  CFLAGS='-O1 -g -w -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize=pointer-overflow -fno-sanitize-recover=all'
	@sh spec/fuzz/run.sh $(BUILD)/skald $(BUILD)/fuzz/fuzzer $(FUZZ_SECONDS)

soak:
	@$(PACKAGES) install build libpq postgres demo bench
	@$(SUBMAKE) -s all
	@bash bench/soak.sh $(BUILD)/skald

bench:
	@$(PACKAGES) install build libpq postgres demo bench
	@$(SUBMAKE) -s programs
	@bash bench/run.sh $(BUILD)/skald
	@bash bench/wide.sh $(BUILD)/skald
	@bash bench/dead_letters.sh $(BUILD)/skald
	@bash bench/reloads.sh $(BUILD)/skald
	@bash bench/flows.sh $(BUILD)/skald
	@bash bench/providers.sh $(BUILD)/skald
	@bash bench/seata.sh $(BUILD)/skald
	@bash bench/million.sh $(BUILD)/skald
	@bash bench/postgres.sh $(BUILD)/skald

lint:
	@$(call require,Node.js,26,node --version)
	@$(PACKAGES) install build libpq lint
	@echo clang-format
	@clang-format-$(LLVM) --dry-run --Werror $(C_FILES)
	lua5.1 /usr/bin/luacheck --quiet --no-color .
	npx --yes @biomejs/biome@2.6.13 ci --error-on-warnings
	shellcheck $$(find . -name '*.sh' -not -path './build/*') .ci/run
	@$(SUBMAKE) -s programs BUILD=$(BUILD)/strict CFLAGS='-O2 -Werror'
	@echo clang-tidy
	@printf '%s\n' $(filter %.c,$(C_FILES)) | \
	  xargs -P $$(nproc) -I{} clang-tidy-$(LLVM) --quiet {} -- $(COMPILE_FLAGS) -fno-caret-diagnostics

format:
	clang-format-$(LLVM) -i $(C_FILES)

clean:
	rm -rf $(BUILD)

-include $(patsubst %.o,%.d,$(call objects,$(filter %.c,$(C_FILES))))

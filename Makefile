# make             the libraries and build/jit3d
# make demo        the main job, cold and warm, and a picture in build/demo.png; INPUT=file takes your own scan
# make test        the quick tests; FILTER='conv/*' or 'python/*' picks others, and SANITIZE=1 adds ASan and UBSan
# make test-all    every check, which takes over an hour on two cores; SHARD=2/3 runs a part
# make test-full   every variant of every search space; SHARD=2/8 runs a part
# make test-targets  compiles every operation for all thirteen targets, and reads the machine code
# make check-threads  the suite `threads` under ThreadSanitizer; `make test SANITIZE=thread` is the same
# make bench       the benchmarks; DATA=folder takes the real scans
# make headers     rewrites the headers, the manifest and the table that are generated from the declarations
# make lint        clang-format, clang-tidy, ruff and mypy
# make install     under PREFIX and DESTDIR; mk/ has this and the other rules for a release
# make wheel       the Python package for glibc 2.28 and later, in build/dist/
# make toolchains  fetches the GPU compilers, torch and the linters that some tests and `make lint` need
# make bundle      fills .deps/ so that a copy of this checkout builds without a network

CFLAGS ?= -O2 -g
OBJCOPY ?= objcopy
JOBS ?= $(shell nproc)
MAKEFLAGS += $(JOBS:%=--jobs=%) --no-builtin-rules
BUILD := build$(if $(filter thread,$(SANITIZE)),/thread,$(if $(SANITIZE),/sanitize))
TOOLCHAINS := $(CURDIR)/.toolchains
VERSION := $(shell sed -n 's/^.define J3D_VERSION "\(.*\)"/\1/p' include/jit3d/core.h)
SONAME := libjit3d.so.0
PYTHON ?= $(firstword $(wildcard $(TOOLCHAINS)/python/bin/python) python3)

# A portable wheel is built against an old glibc, and libraries that need no newer one.
DEPS := $(if $(PORTABLE),.toolchains/manylinux,.deps)
SYSROOT := $(DEPS)/x86_64-conda-linux-gnu/sysroot
OLD_GLIBC := $(if $(PORTABLE),--sysroot=$(SYSROOT) -B$(SYSROOT)/usr/lib64)

WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla $(if $(WERROR),-Werror)
SANITIZERS := $(if $(SANITIZE),-fsanitize=$(if $(filter thread,$(SANITIZE)),thread,address -fsanitize=undefined) -fno-sanitize-recover=all)
LANGUAGE := -std=c11 -D_GNU_SOURCE -iquote . -iquote templates -Iinclude -isystem $(DEPS)/include $(OLD_GLIBC)
COMPILE = $(CC) $(LANGUAGE) $(WARNINGS) $(SANITIZERS) -fPIC -fvisibility=hidden -ffp-contract=off $(CPPFLAGS) $(CFLAGS)
LINK_WITHOUT_RPATH = $(CC) $(SANITIZERS) $(CFLAGS) $(LDFLAGS) $(OLD_GLIBC) -L$(DEPS)/lib
# An old-style rpath also serves the libraries' own needs.
LINK = $(LINK_WITHOUT_RPATH) -Wl,--disable-new-dtags,-rpath,'$(CURDIR)/$(DEPS)/lib'
LIBS := -lsqlite3 -lyaml -ljansson -lm -ldl -pthread
COMMAND_LIBS := -ljansson -lzip -lpng16 -ljpeg -lwebp -llzf -lz -lzstd -lresolv -lm -pthread

sources = $(sort $(shell find $(1) -name '*.c'))
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(call sources,$(1)))
EMBEDDED := $(sort $(shell find templates configs include/jit3d/ops -type f -not -path 'configs/manifests/*'))
LIBRARY_OBJECTS := $(call objects,base gen runtime autotune ops net train reference) $(BUILD)/obj/embedded.o
# The command sees the library only through its exported symbols, so it has its own copy of the oracles and the hash.
COMMAND_OBJECTS := $(filter-out $(call objects,reference/ops),$(call objects,cli reference base/digest.c))
FORMAT_OBJECTS := $(call objects,formats)
# The other folders under tests/ hold data, or programs of their own that the files in mk/ build.
TEST_FOLDERS := $(addprefix tests/,support base gen runtime autotune ops net train conformance formats cli examples)
TEST_OBJECTS := $(call objects,$(TEST_FOLDERS)) $(LIBRARY_OBJECTS)
EXTENSION_OBJECTS := $(call objects,python)
EXAMPLES := $(patsubst %.c,$(BUILD)/%,$(wildcard examples/*.c))

.PHONY: all shared demo bench lint lint-format lint-python toolchains bundle clean
.DELETE_ON_ERROR:

all: shared $(BUILD)/libjit3d.so $(BUILD)/libjit3d.a $(BUILD)/jit3d

# What the Python package loads. A machine without Python's headers gets the rest.
PYTHON_HEADERS := $(shell '$(PYTHON)' -Sc 'import sys, sysconfig; assert sys.version_info >= (3, 10); print(sysconfig.get_path("include"))' 2>/dev/null)
EXTENSION := $(BUILD)/_native.abi3.so
shared: $(BUILD)/$(SONAME) $(if $(wildcard $(PYTHON_HEADERS)/Python.h),$(EXTENSION))
$(BUILD)/obj/python/%.o lint/python/%.c: LANGUAGE += -isystem '$(PYTHON_HEADERS)'

$(BUILD)/deps-library $(BUILD)/deps-build $(BUILD)/deps-test: $(BUILD)/deps-%: tools/deps.sh
	@mkdir -p $(@D) $(if $(PORTABLE),,&& CC='$(CC)' DEPS='$(DEPS)' tools/deps.sh $*) && touch $@
$(BUILD)/deps-build: $(BUILD)/deps-library
$(BUILD)/deps-test: $(BUILD)/deps-build
$(call objects,cli formats): | $(BUILD)/deps-build
$(call objects,tests): | $(BUILD)/deps-test

$(BUILD)/obj/%.o: %.c | $(BUILD)/deps-library
	@mkdir -p $(@D)
	$(if $(V),,@echo "  CC  $<" && )$(COMPILE) -MMD -MP -c $< -o $@

$(BUILD)/obj/embedded.o: tools/embed.sh $(EMBEDDED) $(sort $(dir $(EMBEDDED)))
	@mkdir -p $(@D) && tools/embed.sh $(EMBEDDED) >$(@:.o=.c) && $(COMPILE) -c $(@:.o=.c) -o $@

$(BUILD)/$(SONAME): $(LIBRARY_OBJECTS)
	@$(LINK) -shared -Wl,-soname,$(SONAME) $^ $(LIBS) -o $@

$(BUILD)/libjit3d.so: $(BUILD)/$(SONAME)
	@ln -sf $(SONAME) $@

$(EXTENSION): $(EXTENSION_OBJECTS) $(BUILD)/$(SONAME)
	@$(CC) $(SANITIZERS) $(CFLAGS) $(LDFLAGS) $(OLD_GLIBC) -shared $^ -ldl -Wl,-rpath,'$$ORIGIN' -o $@

# One object with its hidden symbols made local, so that static linking exports j3d_ alone too.
$(BUILD)/libjit3d.a: $(LIBRARY_OBJECTS)
	@$(LD) -r $^ -o $(BUILD)/obj/jit3d.o && $(OBJCOPY) --localize-hidden $(BUILD)/obj/jit3d.o
	@rm -f $@ && $(AR) rcs $@ $(BUILD)/obj/jit3d.o

$(BUILD)/obj/formats.a: $(FORMAT_OBJECTS)
# The command without its main(), for the tests to take what they call.
$(BUILD)/obj/command.a: $(filter-out %/cli/main.o,$(call objects,cli))
$(BUILD)/obj/%.a:
	@rm -f $@ && $(AR) qcs $@ $^

$(BUILD)/jit3d: $(COMMAND_OBJECTS) $(BUILD)/obj/formats.a $(BUILD)/libjit3d.so
	@$(LINK) $(filter-out %.so,$^) -L$(BUILD) -ljit3d $(COMMAND_LIBS) -Wl,-rpath,'$$ORIGIN' -o $@

$(EXAMPLES): $(BUILD)/%: $(BUILD)/obj/%.o $(BUILD)/libjit3d.a
	@mkdir -p $(@D) && $(LINK) $^ $(LIBS) -o $@

$(BUILD)/tests: $(TEST_OBJECTS) $(BUILD)/obj/command.a $(BUILD)/obj/formats.a
	@$(LINK) $^ -lcriterion $(COMMAND_LIBS) $(LIBS) -o $@

demo: all
	@$(BUILD)/jit3d demo $(if $(INPUT),'$(INPUT)')
	@$(BUILD)/jit3d render --generate 30000 --size 640,360 --cache $(BUILD)/demo-cache.db -o $(BUILD)/demo.png

bench: all
	@$(BUILD)/jit3d bench $(if $(DATA),--data '$(DATA)')

C_SOURCES := $(call sources,base gen runtime autotune ops net train reference formats cli tests examples python tools)
TEMPLATES := $(filter %.cu,$(EMBEDDED))

lint: check-headers lint-format lint-python $(C_SOURCES:%=lint/%) $(TEMPLATES:%=lint/%)

lint-format:
	@clang-format --dry-run --Werror $(shell find $(filter-out build/,$(wildcard */)) -not -path 'include/jit3d/ops/*' -regex '.*\.\(c\|h\|cu\|cuh\)')

lint-python: export PATH := $(TOOLCHAINS)/python/bin:$(PATH)
lint-python:
	@command -v ruff >/dev/null && command -v mypy >/dev/null || { echo 'ruff and mypy are missing: run `make toolchains`'; exit 1; }
	@ruff check --quiet . && ruff format --check --quiet . && mypy --no-error-summary

lint/%.c: | $(BUILD)/deps-test
	@clang-tidy --quiet $*.c --extra-arg=-fno-caret-diagnostics -- $(LANGUAGE) $(WARNINGS)

# A template is C++ only once it is generated. clang-tidy reads the host's version, prelude included.
lint/templates/%.cu: $(BUILD)/jit3d
	@mkdir -p $(dir $(BUILD)/lint/$*) && $< emit $* --backend host >$(BUILD)/lint/$*.cpp
	@clang-tidy --quiet $(BUILD)/lint/$*.cpp --extra-arg=-fno-caret-diagnostics -- -std=c++17 -Wall -Wextra

toolchains:
	@tools/toolchains.sh

bundle:
	@CC='$(CC)' tools/deps.sh bundle

clean:
	rm -rf build

include $(wildcard mk/*.mk)

-include $(patsubst %.o,%.d,$(TEST_OBJECTS) $(COMMAND_OBJECTS) $(FORMAT_OBJECTS) $(EXTENSION_OBJECTS))

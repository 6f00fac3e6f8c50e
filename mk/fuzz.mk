# make fuzz   every file reader under libFuzzer, ASan and UBSan: briefly and from a fixed seed, or for
#             FUZZ_SECONDS=600 each. FUZZ_TARGETS='ply pcd' picks some. It needs clang and its runtime libraries.

FUZZ_CC ?= clang
FUZZ := build/fuzz
FUZZ_FLAGS := -O1 -gline-tables-only -fsanitize=address,undefined -fno-sanitize-recover=all
FUZZ_OBJECTS := $(patsubst %.c,$(FUZZ)/obj/%.o,$(call sources,base gen runtime autotune ops net train reference tests/fuzz) cli/tune/journal.c)
FUZZ_FORMAT_OBJECTS := $(patsubst %.c,$(FUZZ)/obj/%.o,$(call sources,formats))

.PHONY: fuzz

$(FUZZ)/obj/%.o: %.c | $(BUILD)/deps-build
	@mkdir -p $(@D) && $(FUZZ_CC) $(LANGUAGE) $(FUZZ_FLAGS) -fsanitize=fuzzer-no-link -MMD -MP -c $< -o $@

$(FUZZ)/obj/formats.a: $(FUZZ_FORMAT_OBJECTS)
	@rm -f $@ && $(AR) qcs $@ $^

$(FUZZ)/fuzzer: $(FUZZ_OBJECTS) $(BUILD)/obj/embedded.o $(FUZZ)/obj/formats.a
	@$(FUZZ_CC) $(FUZZ_FLAGS) -fsanitize=fuzzer $^ -L$(DEPS)/lib -Wl,--disable-new-dtags,-rpath,'$(CURDIR)/$(DEPS)/lib' \
	  $(COMMAND_LIBS) $(LIBS) -o $@

fuzz: $(FUZZ)/fuzzer
	@'$(PYTHON)' tests/fuzz/seeds.py $(FUZZ)/seeds
	@tests/fuzz/run.sh $(FUZZ) $(or $(FUZZ_SECONDS),0) $(FUZZ_TARGETS)

-include $(FUZZ_OBJECTS:.o=.d) $(FUZZ_FORMAT_OBJECTS:.o=.d)

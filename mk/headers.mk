# make headers        rewrites what comes from configs/ops/: include/jit3d/ops/, all.yaml and the table of operators
# make check-headers  fails if that would change anything

DECLARED := $(sort $(basename $(notdir $(wildcard configs/ops/*.yaml))))
HEADER_WRITER := tools/write_header autotune/field autotune/operation $(addprefix ops/core/,argument declaration header)

.PHONY: headers check-headers

$(BUILD)/write_header: $(HEADER_WRITER:%=$(BUILD)/obj/%.o) $(call objects,base)
	@$(LINK) $^ $(LIBS) -o $@

$(BUILD)/ops/%.h: configs/ops/%.yaml $(BUILD)/write_header
	@mkdir -p $(@D) && $(BUILD)/write_header $< >$@

$(BUILD)/ops/all.h: configs/ops
	@mkdir -p $(@D) && { echo '/* Generated: the structs of every built-in operator. Do not edit. */'; \
	  printf '#include "%s.h"\n' $(DECLARED); } >$@

$(BUILD)/all.yaml: tools/manifest.awk configs/ops $(DECLARED:%=configs/ops/%.yaml)
	@mkdir -p $(@D) && awk -f $< $(filter %.yaml,$^) >$@

# The page up to the table's first line, and then the table.
$(BUILD)/operators.md: docs/operators.md $(BUILD)/jit3d
	@{ sed '/^| operator | operation |/,$$d' $<; JIT3D_PLUGINS= $(BUILD)/jit3d ops --markdown --backend host --cache ''; } >$@

GENERATED_HEADERS := $(DECLARED:%=$(BUILD)/ops/%.h) $(BUILD)/ops/all.h

# The command is built from the headers, so its turn comes after theirs.
headers: $(GENERATED_HEADERS) $(BUILD)/all.yaml
	@for header in $(GENERATED_HEADERS); do cmp -s $$header include/jit3d/ops/$${header##*/} || cp $$header include/jit3d/ops/; done
	@cp $(BUILD)/all.yaml configs/manifests/
	@$(MAKE) --no-print-directory $(BUILD)/operators.md && cp $(BUILD)/operators.md docs/

check-headers: $(GENERATED_HEADERS) $(BUILD)/all.yaml $(BUILD)/operators.md
	@diff -ru include/jit3d/ops $(BUILD)/ops && diff -u configs/manifests/all.yaml $(BUILD) && diff -u docs/operators.md $(BUILD) || \
	  { echo 'The generated files are out of date: run `make headers`.'; exit 1; }

-include $(BUILD)/obj/tools/write_header.d

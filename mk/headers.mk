# make headers        rewrites include/jit3d/ops/ from the declarations in configs/ops/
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

headers: $(DECLARED:%=$(BUILD)/ops/%.h) $(BUILD)/ops/all.h
	@for header in $^; do cmp -s $$header include/jit3d/ops/$${header##*/} || cp $$header include/jit3d/ops/; done

check-headers: $(DECLARED:%=$(BUILD)/ops/%.h) $(BUILD)/ops/all.h
	@diff -ru include/jit3d/ops $(BUILD)/ops || { echo 'The generated headers are out of date: run `make headers`.'; exit 1; }

-include $(BUILD)/obj/tools/write_header.d

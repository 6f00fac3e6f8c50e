# Stand-ins for the vendors' libraries. Each is its own compiler too, under the names by which one is looked for.
STANDINS := $(BUILD)/standin/libcuda.so.1 $(BUILD)/standin/libamdhip64.so.7
STANDIN_OBJECTS := $(BUILD)/obj/tests/standin

$(STANDINS): $(STANDIN_OBJECTS)/core.o $(STANDIN_OBJECTS)/compiler.o
	@mkdir -p $(@D) && $(LINK) -shared -Wl,-Bsymbolic $^ -o $@
	@for name in $(ALSO_NAMED); do ln -sf $(@F) $(@D)/$$name; done

$(BUILD)/standin/libcuda.so.1: $(STANDIN_OBJECTS)/cuda.o
$(BUILD)/standin/libamdhip64.so.7: $(STANDIN_OBJECTS)/hip.o
$(BUILD)/standin/libamdhip64.so.7: ALSO_NAMED := libhiprtc.so.7 libamd_comgr.so.3

test-c test-python: $(STANDINS)

-include $(wildcard $(STANDIN_OBJECTS)/*.d)

# The parts of `jit3d tune` that tests call directly.
$(BUILD)/tests: $(patsubst %,$(BUILD)/obj/cli/%.o,hash journal spread)

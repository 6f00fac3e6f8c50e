# What the tests of embedding load: the example and the probes as plugins, and a profiler written against NVIDIA's headers.
NVTX_INCLUDE := $(patsubst %/nvtx3,%,$(firstword \
  $(wildcard /usr/local/cuda/include/nvtx3 $(TOOLCHAINS)/nvtx/targets/*/include/nvtx3)))
COMMAND_LIBS += -ldl

test-c: $(BUILD)/examples/own_kernel.so $(BUILD)/probe.so $(if $(NVTX_INCLUDE),$(BUILD)/nvtx_profiler.so)

$(BUILD)/obj/tests/conformance/probe.o: tests/conformance/probe.yaml tests/conformance/probe.cu
$(BUILD)/probe.so: $(BUILD)/obj/tests/conformance/probe.o
$(BUILD)/examples/own_kernel.so: $(BUILD)/obj/examples/own_kernel.o
$(BUILD)/examples/own_kernel.so $(BUILD)/probe.so: $(BUILD)/libjit3d.so
	@mkdir -p $(@D) && $(LINK) -shared $(filter %.o,$^) -L$(BUILD) -ljit3d -lm -o $@

# The example's header is generated, as its page tells.
EXAMPLE_LINTS := $(addprefix lint/,$(wildcard examples/interpolate/*.c))
$(EXAMPLE_LINTS): private LANGUAGE += -isystem $(BUILD)/lint
$(EXAMPLE_LINTS): $(BUILD)/lint/acme_interpolate.h
$(BUILD)/lint/acme_interpolate.h: examples/interpolate/acme_interpolate.yaml $(BUILD)/jit3d
	@mkdir -p $(@D) && $(BUILD)/jit3d ops --header $< --backend host --cache '' >$@

$(BUILD)/nvtx_profiler.so lint/tests/nvtx/profiler.c: LANGUAGE += $(NVTX_INCLUDE:%=-isystem %)
$(BUILD)/nvtx_profiler.so: tests/nvtx/profiler.c runtime/nvtx.h
	@mkdir -p $(@D) && $(COMPILE) -shared $< -o $@

# Threads take turns in the stand-ins for the vendors' libraries.
$(patsubst %,$(BUILD)/obj/tests/standin/%.o,core compiler cuda hip): private CPPFLAGS += -finstrument-functions
$(BUILD)/standin/libcuda.so.1 $(BUILD)/standin/libamdhip64.so.7: $(BUILD)/obj/tests/standin/turns.o

-include $(BUILD)/obj/examples/own_kernel.d

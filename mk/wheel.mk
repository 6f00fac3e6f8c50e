# make wheel        the Python package for glibc 2.28 and later, in build/dist/
# make wheel-files  what a wheel holds beside its modules, in $(BUILD)/package/; tools/build_backend.py calls this

WHEEL_FILES := $(BUILD)/package
WHEEL_BINARIES := $(BUILD)/$(SONAME) $(EXTENSION) $(BUILD)/jit3d

.PHONY: wheel wheel-files

wheel:
	@JIT3D_PORTABLE=1 '$(PYTHON)' -m pip wheel --quiet --no-deps --wheel-dir build/dist . && ls build/dist/*.whl

# The command loads LASzip on demand, so auditwheel cannot see that it is needed. A system's own copy stays where it is.
wheel-files: $(WHEEL_BINARIES)
	@rm -rf $(WHEEL_FILES) && mkdir $(WHEEL_FILES) && cp -R configs/manifests $(WHEEL_FILES)/
	@for binary in $^ $$(find $(DEPS)/lib -name liblaszip.so.8); do \
	  $(OBJCOPY) --strip-debug $$binary $(WHEEL_FILES)/$${binary##*/} || exit; \
	done

# Under a sysroot, the linker does not look along the rpath for what a library needs.
ifneq ($(PORTABLE),)
LINK += -Wl,-rpath-link,$(DEPS)/lib
endif

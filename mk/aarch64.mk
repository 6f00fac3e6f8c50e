# make aarch64        cross-builds the libraries and the command for Jetson boards, in build/aarch64/
# make check-aarch64  runs that command under qemu-user, and compares its outputs with this machine's

CROSS ?= aarch64-linux-gnu-

.PHONY: aarch64 check-aarch64

aarch64:
	@command -v $(CROSS)gcc >/dev/null || { echo '$(CROSS)gcc is missing: install g++-aarch64-linux-gnu'; exit 1; }
	@$(MAKE) --no-print-directory all BUILD=build/aarch64 DEPS=build/aarch64/deps DEB_HOST_ARCH=arm64 SANITIZE= \
	  CC=$(CROSS)gcc LD=$(CROSS)ld AR=$(CROSS)ar OBJCOPY=$(CROSS)objcopy

check-aarch64: aarch64 $(BUILD)/jit3d
	@tests/release/aarch64.sh $(BUILD)/jit3d build/aarch64/jit3d $(CROSS)g++

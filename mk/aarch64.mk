# make aarch64          cross-builds the libraries and the command for Jetson boards, in build/aarch64/
# make install-aarch64  stages them under DESTDIR
# make check-aarch64    runs a staged command under qemu-user, and compares its outputs with this machine's

CROSS ?= aarch64-linux-gnu-
# An empty JOBS shares the jobs of the make that calls.
FOR_AARCH64 = --no-print-directory JOBS= BUILD=build/aarch64 DEPS=build/aarch64/deps DEB_HOST_ARCH=arm64 SANITIZE= \
  CC=$(CROSS)gcc LD=$(CROSS)ld AR=$(CROSS)ar OBJCOPY=$(CROSS)objcopy

.PHONY: aarch64 install-aarch64 check-aarch64

aarch64:
	@command -v $(CROSS)gcc >/dev/null || { echo '$(CROSS)gcc is missing: install g++-aarch64-linux-gnu'; exit 1; }
	@$(MAKE) $(FOR_AARCH64) all

install-aarch64: aarch64
	@[ -n '$(DESTDIR)' ] || { echo "Give a DESTDIR, or this would replace this machine's own jit3d"; exit 1; }
	@$(MAKE) $(FOR_AARCH64) install

check-aarch64: aarch64 $(BUILD)/jit3d
	@$(MAKE) $(FOR_AARCH64) install DESTDIR= PREFIX='$(CURDIR)/build/aarch64/staged' LIBDIR=lib
	@tests/release/aarch64.sh $(BUILD)/jit3d build/aarch64/staged/bin/jit3d $(CROSS)g++

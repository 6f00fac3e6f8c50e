# make check-abi  fails if the exported functions, struct layouts or constants differ from include/abi.txt
# make abi        rewrites that list

ABI = CC='$(CC)' '$(PYTHON)' tools/abi.py

.PHONY: abi check-abi

abi: $(BUILD)/$(SONAME)
	@$(ABI) record $< include/jit3d/jit3d.h include/abi.txt

check-abi: $(BUILD)/$(SONAME)
	@$(ABI) check $< include/jit3d/jit3d.h include/abi.txt
	@CC='$(CC)' tests/release/abi.sh '$(PYTHON)' $<

# The tests come in three fixed tiers, which docs/testing.md describes: `make test`, .ci/run and `make test-all`.
# TIER picks what `make test` runs:
#   quick      unit tests, conformance and the kernels as sm_90a and on a GPU, and the Python package's main paths
#   programs   what .ci/run adds: whole programs, those two as gfx942, machine code for both, and the rest of Python
#   host-code  the C tests that are not of one machine's kernels, which .ci/run gives to the sanitizers
#   all        every test but those of `make test-targets`

TIER ?= quick

# Suites that compile a great many kernels or take a great many steps, and those that plan, tune or run whole programs.
SWEEPS := compiled|compilers|variants|long_training
PROGRAMS := examples|other_gpus|prewarm|selftest|training
FAULT_SWEEPS := allocation_faults|driver_faults|tune_command
FURTHER_MACHINES := sm_75|sm_80|sm_86|sm_100|sm_120|gfx1100|gfx1201

C_FILTER.quick := !($(SWEEPS)|$(PROGRAMS)|$(FAULT_SWEEPS))/!(*_@($(FURTHER_MACHINES)|gfx942))
C_FILTER.programs := @($(PROGRAMS)|$(FAULT_SWEEPS))/*|!($(SWEEPS))/*_gfx942
C_FILTER.programs := @($(C_FILTER.programs)|compiled/@(sm_90a|gfx942|a_planted*)|variants/every_shipped_winner)
C_FILTER.host-code := !($(SWEEPS)|$(PROGRAMS))/!(*_@($(FURTHER_MACHINES)|gfx942|sm_90a|gpu))
C_FILTER.all := !(compiled)/*
PYTHON_MARKS.quick := not slow
PYTHON_MARKS.programs := slow

$(if $(C_FILTER.$(TIER)),,$(error TIER is '$(TIER)'; expected quick, programs, host-code or all))

.PHONY: test test-c test-python test-all test-full test-targets

# The two suites run side by side, since pytest takes one core.
PYTHON_FILTER := $(if $(FILTER),$(filter python/%,$(FILTER)),$(if $(SANITIZE)$(filter host-code,$(TIER)),,python/*))
C_TESTS := $(if $(filter thread,$(SANITIZE)),check-threads,test-c)
test: $(if $(filter python/%,$(FILTER)),,$(C_TESTS)) $(if $(PYTHON_FILTER),test-python)

test-c: all $(BUILD)/tests $(EXAMPLES)
	@tests/run.sh $(BUILD) $(JOBS) '$(or $(FILTER),$(C_FILTER.$(TIER)))'

test-python: all $(BUILD)/examples/backbone
	@$(if $(SANITIZE),$(error The Python tests do not run under SANITIZE))
	@tests/run_python.sh '$(PYTHON)' '$(or $(PYTHON_FILTER:python/%=%),*)' '$(if $(FILTER),,$(PYTHON_MARKS.$(TIER)))'

test-all:
	@MAKE='$(MAKE)' tests/run_all.sh $(or $(SHARD),1/1)

test-full: all $(BUILD)/tests
	@JIT3D_TEST_SHARD=$(or $(SHARD),1/1) tests/run.sh $(BUILD) $(JOBS) 'variants/*'

test-targets: all $(BUILD)/tests
	@tests/run.sh $(BUILD) $(JOBS) 'compiled/*'

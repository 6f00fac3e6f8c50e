# make stubs  rewrites the type stubs of jit3d.ops and jit3d.jax.ops from the declarations; a test compares them

.PHONY: stubs

stubs: shared
	@PYTHONPATH=python '$(PYTHON)' -m jit3d.stubs torch >python/jit3d/ops.pyi
	@PYTHONPATH=python '$(PYTHON)' -m jit3d.stubs jax >python/jit3d/jax/ops.pyi

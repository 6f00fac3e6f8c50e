"""Loading libjit3d, its errors and warnings, and finding the compilers in torch's wheels."""

import ctypes
import os
import pickle
from pathlib import Path

import pytest

import jit3d
from conftest import CHECKOUT
from jit3d._abi import ContextOptions, Dtype, FpsDesc
from jit3d._library import create, lib, library_path, open_context

TOOLCHAINS = CHECKOUT / ".toolchains"

# Compiles a kernel, then prints the file that libjit3d gets when it asks for a soname.
COMPILE = """
import ctypes, sys
from jit3d._abi import Problem, TextVisitor, VariantSet
from jit3d._library import lib, open_context

backend, target, soname = sys.argv[1:]
context = open_context(backend, target=target.encode(), compile_only=True, cache=b"cache.db")
problem, variants = Problem(b"voxelize", b""), []
lib.j3d_variants(context, problem, VariantSet.DEFAULT, TextVisitor(lambda _, text: variants.append(text) or 0), None)
lib.j3d_compile(context, problem, variants[0])
symbol = ctypes.CDLL(soname)["nvrtcVersion" if backend == "cuda" else "hiprtcVersion"]
place = (ctypes.c_char_p * 4)()
ctypes.CDLL(None).dladdr(symbol, place)
print(place[0].decode())
"""


def test_importing_loads_no_framework_and_opens_nothing(python, tmp_path):
    script = "import sys, jit3d; print(jit3d.__version__, {'torch', 'jax', 'numpy'} & set(sys.modules))"
    printed = python("-c", script, JIT3D_BACKEND="nonsense", JIT3D_CACHE=tmp_path / "cache.db")
    assert printed == f"{jit3d.__version__} set()"
    assert not list(tmp_path.iterdir())


def test_a_missing_library_says_what_to_do():
    with pytest.raises(ImportError, match=r"libabsent\.so .* run `make`"):
        library_path("libabsent.so")


def test_a_wrong_call_raises_value_error():
    with pytest.raises(ValueError, match="unknown backend 'metal'"):
        create(lib.j3d_context_open, ContextOptions(backend=b"metal"))


def test_other_failures_raise_our_error(monkeypatch, tmp_path):
    monkeypatch.setenv("JIT3D_CUDA_DRIVER", str(tmp_path / "absent.so"))
    with pytest.raises(jit3d.Error, match="no CUDA driver") as caught:
        open_context("cuda")
    assert isinstance(caught.value, RuntimeError)
    assert pickle.loads(pickle.dumps(caught.value)).args == caught.value.args


def test_running_out_of_memory_raises_memory_error():
    context = open_context("host")
    with pytest.raises(jit3d.OutOfMemoryError) as caught:
        create(lib.j3d_malloc, context, 2**60)
    assert isinstance(caught.value, MemoryError)
    lib.j3d_context_close(context)


def test_a_fault_of_the_cache_is_a_warning(tmp_path):
    cache = tmp_path / "notes.txt"
    cache.write_text("not a database")
    context = open_context("host", cache=bytes(cache), frozen=True)
    with pytest.warns(RuntimeWarning, match=r"notes\.txt"), pytest.raises(jit3d.Error):
        create(lib.j3d_fps_plan_create, context, FpsDesc(dtype=Dtype.F32))
    lib.j3d_context_close(context)


def first_with(name: str, *folders: Path) -> Path:
    for folder in folders:
        if (folder / name).exists():
            return folder
    assert not os.environ.get("CI"), f"{name} is missing"
    pytest.skip(f"needs {name}: run `make toolchains`")


@pytest.mark.parametrize(
    ("soname", "place"),
    [("libnvrtc.so.13", "nvidia/cu13/lib"), ("libnvrtc.so.11.2", "nvidia/cuda_nvrtc/lib")],  # cu12 is where cu11 is
)
def test_finds_the_nvrtc_of_a_wheel(python, tmp_path, soname, place):
    real = first_with(
        soname, TOOLCHAINS / "nvrtc/lib", Path("/usr/local/cuda/lib64"), TOOLCHAINS / "nvrtc-11.8" / place
    )
    folder = tmp_path / place
    folder.parent.mkdir(parents=True)
    folder.symlink_to(real)
    found = python("-c", COMPILE, "cuda", "sm_80", soname, JIT3D_NVRTC="")
    assert Path(found).parent == Path(place)


def test_finds_the_hiprtc_of_a_wheel(python, tmp_path):
    real = first_with("libhiprtc.so.6", TOOLCHAINS / "rocm/lib")
    folder = tmp_path / "torch/lib"
    folder.mkdir(parents=True)
    for library in real.iterdir():
        # Torch's ROCm wheels have these two without their versions.
        if not library.name.startswith(("libhiprtc.so.", "libamd_comgr.so.")):
            (folder / library.name).symlink_to(library)
    found = python("-c", COMPILE, "hip", "gfx942", "libhiprtc.so.6", JIT3D_HIPRTC="", ROCM_PATH="")
    assert found == "torch/lib/libhiprtc.so"


def test_a_compiler_that_the_user_names_comes_first(monkeypatch, tmp_path):
    monkeypatch.setenv("JIT3D_NVRTC", str(tmp_path / "mine.so"))
    context = open_context("cuda", target=b"sm_80", compile_only=True)
    with pytest.raises(jit3d.Error, match=r"mine\.so"):
        lib.j3d_context_compiler(context, ctypes.c_char_p())
    lib.j3d_context_close(context)

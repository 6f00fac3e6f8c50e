"""Loading libjit3d, its errors and warnings, finding the compilers in torch's wheels, and starting the command."""

import json
import logging
import os
import pickle
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import jit3d
from conftest import CHECKOUT
from jit3d._compilers import environment_with_compilers
from jit3d._declaration import DTYPES, declarations
from jit3d._library import Context, library_path

TOOLCHAINS = CHECKOUT / ".toolchains"
COMMAND = [sys.executable, "-m", "jit3d"]

# The package has no use for a context without a device, so this opens one behind its back.
OPEN = """
import ctypes, os, sys
from jit3d._compilers import preload_compiler
from jit3d._library import library_path

class Options(ctypes.Structure):
    _fields_ = [("size", ctypes.c_size_t), ("names", ctypes.c_char_p * 2), ("device_compile_only", ctypes.c_int * 2),
                ("cache", ctypes.c_char_p), ("defaults", ctypes.c_char * 64)]

backend, target = sys.argv[1:3]
preload_compiler(backend)
lib, context = ctypes.CDLL(str(library_path("libjit3d.so.0"))), ctypes.c_void_p()
lib.j3d_last_error.restype = ctypes.c_char_p
options = Options(ctypes.sizeof(Options), (backend.encode(), target.encode()), (0, 1), b"cache.db")
assert lib.j3d_context_open(ctypes.byref(options), ctypes.byref(context)) == 0, lib.j3d_last_error()
"""

# Compiles a kernel, then prints the file that libjit3d gets when it asks for a soname.
COMPILE = f"""{OPEN}
soname = sys.argv[3]
problem = (ctypes.c_char_p * 3)(b"fps", b"")  # a j3d_problem of size 0
assert lib.j3d_compile(context, problem, b"block THREADS=64 POINTS=1") == 0, lib.j3d_last_error()
symbol = ctypes.CDLL(soname)["nvrtcVersion" if backend == "cuda" else "hiprtcVersion"]
place = (ctypes.c_char_p * 4)()
ctypes.CDLL(None).dladdr(symbol, place)
print(place[0].decode())
"""


# Dresses torch as a ROCm build whose runtime is the stand-in, with two GPUs, and waits for a stream of the second.
ROCM_TORCH = """
import ctypes, sys, torch
from jit3d._declaration import declarations
from jit3d._runtime import Device

class Gpu(ctypes.Structure):
    _fields_ = [("arch", ctypes.c_char_p), ("limits", ctypes.c_int * 3), ("cannot_cooperate", ctypes.c_bool)]

runtime, stream = ctypes.CDLL(sys.argv[1]), ctypes.c_void_p()
(Gpu * 2).in_dll(runtime, "standin")[:] = Gpu(b"gfx1100", (32, 64, 48)), Gpu(b"gfx942:xnack-", (64, 64, 304))
runtime.hipInit(0), runtime.hipSetDevice(1), runtime.hipStreamCreateWithFlags(ctypes.byref(stream), 1)
runtime.hipSetDevice(0)
torch.version.hip, torch._C._cuda_getCurrentRawStream = "7.1", lambda index: stream.value

device = Device(1, False)
device.check()
declarations()["fps"].measure(device, {"points": (1, 100, 3), "samples": 5})
info = device.query()
print(info["backend"], info["target"], info["compiled"] + info["cache_hits"])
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
        Context("metal")


def test_other_failures_raise_our_error(monkeypatch, tmp_path):
    monkeypatch.setenv("JIT3D_CUDA_DRIVER", str(tmp_path / "absent.so"))
    with pytest.raises(jit3d.Error, match="no CUDA driver") as caught:
        Context("cuda")
    assert isinstance(caught.value, RuntimeError)
    assert pickle.loads(pickle.dumps(caught.value)).args == caught.value.args


def test_running_out_of_memory_is_a_memory_error():
    assert issubclass(jit3d.OutOfMemoryError, MemoryError) and issubclass(jit3d.OutOfMemoryError, jit3d.Error)


def plan_sampling(context):
    declarations()["fps"].measure(context, {"points": (DTYPES["f32"], 100, 3), "samples": 5})


def test_a_fault_of_the_cache_is_a_warning(monkeypatch, tmp_path):
    (tmp_path / "notes.txt").write_text("not a database")
    monkeypatch.setenv("JIT3D_CACHE", str(tmp_path / "notes.txt"))
    monkeypatch.setenv("JIT3D_FROZEN", "1")
    with pytest.warns(RuntimeWarning, match=r"notes\.txt"), pytest.raises(jit3d.Error):
        plan_sampling(Context("host"))


@pytest.mark.parametrize("level", [logging.DEBUG, logging.INFO])
def test_planning_is_logged_for_debugging(caplog, level):
    with caplog.at_level(level, "jit3d"):
        plan_sampling(Context("host"))
    assert any("block THREADS=" in message for message in caplog.messages) == (level == logging.DEBUG)


def first_with(name: str, *folders: Path) -> Path:
    for folder in folders:
        if (folder / name).exists():
            return folder
    assert not os.environ.get("CI"), f"{name} is missing"
    pytest.skip(f"needs {name}: run `make toolchains`")


def compilers_of_the_command(python, tmp_path: Path, backend: str, target: str, **environment: object) -> set[str]:
    """Those that its workers warm a kernel with."""
    (tmp_path / "app.yaml").write_text("problems: [{operation: voxelize}]")
    python("-m", "jit3d", "warm", "app.yaml", "--backend", backend, "--target", target, "--cache=app.db", **environment)
    listed = json.loads(python("-m", "jit3d", "cache", "list", "--cache=app.db", "--json"))
    return {binary["compiler"] for binary in listed["binaries"]}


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


def test_the_command_finds_the_nvrtc_of_a_wheel(python, tmp_path):
    folder = tmp_path.resolve() / "nvidia/cu13/lib"
    folder.parent.mkdir(parents=True)
    folder.symlink_to(first_with("libnvrtc.so.13", TOOLCHAINS / "nvrtc/lib", Path("/usr/local/cuda/lib64")))
    # A toolkit may have the same version, so the loader logs which file each worker gets.
    log = {"LD_DEBUG": "libs", "LD_DEBUG_OUTPUT": tmp_path / "loaded"}
    assert compilers_of_the_command(python, tmp_path, "cuda", "sm_80", JIT3D_NVRTC="", **log) == {"NVRTC 13.0"}
    loaded = "".join(path.read_text() for path in tmp_path.glob("loaded.*"))
    assert set(re.findall(r"calling init: (.*)/libnvrtc\.so", loaded)) == {str(folder)}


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
    (compiler,) = compilers_of_the_command(python, tmp_path, "hip", "gfx942", JIT3D_HIPRTC="", ROCM_PATH="")
    assert compiler.startswith("hipRTC 6")


def test_a_compiler_that_the_user_names_comes_first(python):
    script = f"{OPEN}lib.j3d_context_compiler(context, ctypes.byref(ctypes.c_char_p())); print(lib.j3d_last_error())"
    assert "mine.so" in python("-c", script, "cuda", "sm_80", JIT3D_NVRTC="./mine.so")


def test_a_rocm_torch_lends_its_runtime_and_streams(python):
    runtime = first_with("libamdhip64.so.7", CHECKOUT / "build/standin") / "libamdhip64.so.7"
    assert python("-c", ROCM_TORCH, runtime, JIT3D_HIP_RUNTIME="", JIT3D_HIPRTC="") == "hip gfx942 1"


def test_a_frozen_run_loads_no_compiler(python, tmp_path):
    folder = tmp_path / "nvidia/cu13/lib"
    folder.mkdir(parents=True)
    (folder / "libnvrtc.so.13").symlink_to(first_with("libcuda.so.1", CHECKOUT / "build/standin") / "libcuda.so.1")
    script = f'{OPEN}print("standin" in open("/proc/self/maps").read())'
    printed = [python("-c", script, "cuda", "sm_80", JIT3D_NVRTC="", JIT3D_FROZEN=frozen) for frozen in "01"]
    assert printed == ["True", "False"]


def test_the_command_gets_the_hip_runtime_of_a_wheel_unless_the_user_names_one(monkeypatch, tmp_path):
    runtime = tmp_path / "torch/lib/libamdhip64.so"
    runtime.parent.mkdir(parents=True)
    runtime.touch()
    monkeypatch.syspath_prepend(tmp_path)
    for chosen, expected in ("", str(runtime)), ("mine.so", "mine.so"):
        monkeypatch.setenv("JIT3D_HIP_RUNTIME", chosen)
        assert environment_with_compilers()["JIT3D_HIP_RUNTIME"] == expected


def test_the_command_imports_no_framework():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], "--help"], capture_output=True, text=True
    )
    assert result.returncode == 0 and "jit3d warm" in result.stdout
    imported = {line.split()[-1] for line in result.stderr.splitlines()}
    assert imported & {"jit3d", "torch", "jax", "numpy"} == {"jit3d"}


@pytest.mark.parametrize(("arguments", "status"), [(["absent-verb"], 2), (["warm", "absent.yaml"], 1)])
def test_the_status_of_the_command_is_kept(tmp_path, arguments, status):
    assert subprocess.run([*COMMAND, *arguments], cwd=tmp_path, capture_output=True).returncode == status


def test_a_signal_reaches_the_command(tmp_path):
    os.mkfifo(tmp_path / "cloud.xyz")
    process = subprocess.Popen([*COMMAND, "fps", "cloud.xyz", "-m", "1", "-o", "out.npy"], cwd=tmp_path)
    with open(tmp_path / "cloud.xyz", "w"):  # returns once the command is reading
        assert Path(f"/proc/{process.pid}/exe").samefile(library_path("jit3d"))
        process.terminate()
        assert process.wait(60) == -signal.SIGTERM


def test_a_closed_pipe_ends_the_command_as_it_does_others():
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "w") as pipe:
        assert subprocess.run([*COMMAND, "--help"], stdout=pipe).returncode == -signal.SIGPIPE

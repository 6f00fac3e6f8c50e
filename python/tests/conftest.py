"""The tests run on a GPU where torch has one, and otherwise on CPU tensors through the host backend."""

import os
import subprocess
import sys
from collections.abc import Callable, Generator, Iterator
from pathlib import Path

import pytest
import torch

CHECKOUT = Path(__file__).resolve().parents[2]
HAS_GPU = torch.cuda.is_available()

# Through the environment, so that the processes which tests start have the same settings.
for setting in "BACKEND", "FROZEN", "CONFIG_DIR", "TEMPLATE_DIR", "SHIPPED_CACHE", "CACHE_PER_HOST", "RECORD", "TARGET":
    os.environ.pop(f"JIT3D_{setting}", None)
if not HAS_GPU:
    os.environ["JIT3D_BACKEND"] = "host"
os.environ["JIT3D_TUNE"] = "off"
os.environ["JIT3D_CACHE"] = str(CHECKOUT / "build/test-cache/python.db")
os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(CHECKOUT / "build/test-cache/inductor")  # its keys omit our schemas
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(CHECKOUT / "python"), os.environ.get("PYTHONPATH")]))
os.environ["OMP_NUM_THREADS"] = "1"  # the real spconv's CPU kernels race on more, in an OpenMP of their own
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # JAX shares the GPU with torch


@pytest.fixture(scope="session")
def device() -> torch.device:
    return torch.device("cuda", 0) if HAS_GPU else torch.device("cpu")


@pytest.fixture(scope="session")
def shared() -> Path:
    """The folder of recorded results and real scans, whose licences keep them out of the repository."""
    folder = Path(os.environ.get("JIT3D_TEST_DATA") or CHECKOUT.parent / "shared")
    if not folder.is_dir():
        pytest.skip("needs the reference data in ../shared, or in JIT3D_TEST_DATA")
    return folder


@pytest.fixture
def python(tmp_path: Path) -> Callable[..., str]:
    """Runs another Python in the test's folder and gives what it printed. Keywords go into its environment."""

    def run(*arguments: object, **environment: object) -> str:
        settings = os.environ | {name: str(value) for name, value in environment.items()}
        command = [sys.executable, *map(str, arguments)]
        result = subprocess.run(command, cwd=tmp_path, env=settings, capture_output=True, text=True, timeout=600)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout.strip()

    return run


@pytest.fixture
def deterministic() -> Iterator[None]:
    """Runs a test under torch.use_deterministic_algorithms."""
    torch.use_deterministic_algorithms(True)
    yield
    torch.use_deterministic_algorithms(False)


def pytest_runtest_setup(item: pytest.Item) -> None:
    if item.get_closest_marker("gpu") and not HAS_GPU:
        pytest.skip("needs a GPU")


def fail_for_missing_module(report: pytest.CollectReport | pytest.TestReport) -> None:
    """CI installs every package that the tests compare with, so there importorskip must not skip."""
    if os.environ.get("CI") and report.skipped and "could not import" in str(report.longrepr):
        report.outcome, report.longrepr = "failed", str(report.longrepr)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report() -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
    report = yield
    fail_for_missing_module(report)
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport() -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    fail_for_missing_module(report)
    return report


@pytest.fixture
def new_contexts(monkeypatch):
    """The test's calls open contexts of their own, which read the settings again and have loaded nothing."""
    from jit3d import _library, _runtime

    monkeypatch.setattr(_runtime, "_devices", {})
    _library.native.forget_places()
    yield
    _library.native.forget_places()

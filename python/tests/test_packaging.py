"""Builds and installs the package as users do. This needs the package indexes that `make toolchains` reads."""

import os
import re
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

import jit3d
from conftest import CHECKOUT

pytestmark = pytest.mark.slow

pytest.importorskip("auditwheel")
pytest.importorskip("hatchling")

PIP = ["-m", "pip", "--quiet", "--no-cache-dir"]
GLIBC = {"libc.so.6", "libm.so.6", "libdl.so.2", "libpthread.so.0", "librt.so.1", "ld-linux-x86-64.so.2"}
# What every system of that tag has.
MANYLINUX = GLIBC | {"libresolv.so.2", "libz.so.1", "libstdc++.so.6", "libgcc_s.so.1"}

# Fills a cache, which takes SQLite and libyaml, and prints the folders that the libraries came from.
USE = """
import os, re
from jit3d._declaration import declarations
from jit3d._library import Context

os.environ["JIT3D_CACHE"] = "cache.db"
declarations()["fps"].measure(Context("host"), {"points": (1, 100, 3), "samples": 5})
assert os.path.getsize("cache.db")
print(*sorted(set(re.findall(r"(/.*)/lib(?:jit3d|sqlite|yaml)", open("/proc/self/maps").read()))))
"""


def output_of(*command: object, **options) -> str:
    return subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, text=True, check=True, **options).stdout


def assert_works_alone(python, site: Path) -> None:
    assert python("-S", "-c", USE, PYTHONPATH=site).split() == [f"{site}/jit3d", f"{site}/jit3d.libs"]


def assert_has_the_command(site: Path, folder: Path) -> None:
    def command(*arguments: object) -> str:
        return output_of(site / "bin/jit3d", *arguments, cwd=folder, env=os.environ | {"PYTHONPATH": str(site)})

    (folder / "cloud.xyz").write_text("".join(f"{i % 5 / 10} {i // 5 / 10} 0\n" for i in range(50)))
    assert "matches the float64 reference" in command("demo", "cloud.xyz")
    command("fps", CHECKOUT / "tests/fixtures/format-8.laz", "-m", 2, "-o", "samples.npy")

    # Workers, which are the command again, do the compiling.
    (folder / "app.yaml").write_text("problems: [{operation: voxelize}]")
    command("warm", "app.yaml", "--cache", "app.db")
    assert "voxelize/voxelize" in command("cache", "list", "--cache", "app.db")


@pytest.fixture(scope="module")
def site(tmp_path_factory) -> Path:
    """A folder with a wheel of the checkout installed in it."""
    folder = tmp_path_factory.mktemp("wheel").resolve()
    output_of(sys.executable, *PIP, "wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", folder, CHECKOUT)
    (wheel,) = folder.iterdir()
    # pip refuses a wheel whose tags do not suit this oldest system.
    oldest = ["--platform=manylinux_2_28_x86_64", "--platform=manylinux_2_27_x86_64", "--python-version=3.10"]
    output_of(sys.executable, *PIP, "install", "--no-deps", *oldest, "--target", folder / "site", wheel)
    return folder / "site"


def test_the_wheel_works_outside_the_checkout(python, site, tmp_path):
    assert_works_alone(python, site)
    assert_has_the_command(site, tmp_path)
    assert python("-S", "-m", "jit3d", "--version", PYTHONPATH=site) == f"jit3d {jit3d.__version__}"


def test_the_wheel_has_every_module_and_the_version_of_the_library(site):
    def modules(root: Path) -> set[Path]:
        return {path.relative_to(root) for path in root.glob("jit3d/**/*.py*") if path.suffix != ".pyc"}

    assert modules(site) == modules(CHECKOUT / "python")
    assert (site / "jit3d/py.typed").exists()
    assert (site / f"jit3d-{jit3d.__version__}.dist-info").exists()


def test_the_wheel_has_the_ready_manifests(site):
    assert output_of("diff", "--recursive", CHECKOUT / "configs/manifests", site / "jit3d/manifests") == ""


def test_the_wheel_has_the_licence_of_each_library(site):
    (licences,) = site.glob("*.dist-info/licenses/python/THIRD_PARTY")
    projects = {"bz2": "bzip2", "crypto": "openssl", "jpeg": "libjpeg-turbo", "png16": "libpng", "sqlite3": "sqlite"}
    for library in site.rglob("lib*.so*"):
        name = re.match(r"lib(\w+)", library.name)[1]
        assert name.startswith("jit3d") or projects.get(name, name) in licences.read_text().lower(), library


def test_the_wheel_needs_nothing_but_glibc_2_28(site):
    libraries = [*site.rglob("*.so*"), site / "jit3d/jit3d"]
    assert len(libraries) == 16
    zlib = CHECKOUT / ".toolchains/manylinux/lib/libz.so.1"
    exported = set(re.findall(r" [A-Z] (\w+)", output_of("nm", "--dynamic", "--defined-only", zlib, *libraries)))
    for library in libraries:
        dynamic = output_of("readelf", "--dynamic", "--version-info", library)
        needed = set(re.findall(r"\(NEEDED\).*\[(.*)\]", dynamic))
        assert needed <= MANYLINUX | {other.name for other in libraries}, library
        for version in re.findall(r"Name: (GLIBC_\S+)", dynamic):
            assert tuple(map(int, version.removeprefix("GLIBC_").split("."))) <= (2, 28), library
        for search_path in re.findall(r"PATH\).*\[(.*)\]", dynamic):
            assert all(folder.startswith("$ORIGIN") for folder in search_path.split(":")), library
        # A symbol with no version could come from a newer glibc unnoticed.
        unversioned = re.findall(r" U (\w+)$", output_of("nm", "--dynamic", library), re.MULTILINE)
        assert {name for name in unversioned if not name.startswith(("Py", "_Py"))} <= exported, library


def test_installs_from_a_git_url_with_only_the_system_libraries(python, tmp_path):
    """The repository is made from the source distribution, which so is tested too."""
    pack = f"import os, build_backend; os.chdir({str(CHECKOUT)!r}); print(build_backend.build_sdist({str(tmp_path)!r}))"
    with tarfile.open(tmp_path / python("-c", pack, PYTHONPATH=CHECKOUT / "tools")) as archive:
        archive.extractall(tmp_path, filter="tar")
    repository = tmp_path / f"jit3d-{jit3d.__version__}"
    git = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in ["init", "--quiet"], ["add", "."], ["commit", "--quiet", "--no-gpg-sign", "--message=test"]:
        output_of(*git, *command)

    site = tmp_path.resolve() / "site"
    python(*PIP, "install", "--no-deps", "--target", site, f"git+file://{repository}", JIT3D_PORTABLE=0, CFLAGS="-O0")
    assert_works_alone(python, site)
    assert_has_the_command(site, tmp_path)

"""The aliases and `python -m jit3d.run`. Each test has a Python of its own, since aliases cannot be taken back."""

import os
import subprocess
import sys

import pytest

from jit3d import aliases

pytestmark = pytest.mark.slow

RUN = ["-m", "jit3d.run"]

# As an unedited model does it, with a line that tells whose packages it got.
IMPORTS = """
import cumm, spconv

def owners():
    return f"{cumm.__name__} {spconv.__name__}"
"""
ALL_OURS = "jit3d.cumm jit3d.spconv"


def test_an_alias_is_our_module_itself_and_is_imported_late(python):
    script = """
import importlib.util, sys, jit3d
jit3d.install_aliases()
assert importlib.util.find_spec("spconv") and "torch" not in sys.modules

import spconv.pytorch.conv, cumm.tensorview, diff_gaussian_rasterization
from spconv.pytorch import functional
jit3d.install_aliases()
for name in "spconv", "spconv.pytorch.conv", "cumm.tensorview", "diff_gaussian_rasterization":
    assert sys.modules[name] is sys.modules["jit3d." + name] and sys.modules[name].__spec__.name == "jit3d." + name
try:
    import spconv.absent
except ModuleNotFoundError as error:
    print(functional.__name__, error.name)
"""
    assert python("-c", script) == "jit3d.spconv.pytorch.functional spconv.absent"


def test_what_a_checkout_lacks_is_supplied_and_what_it_has_is_kept(python, tmp_path):
    for package in "pcdet", "mmcv":
        (tmp_path / package).mkdir()
    (tmp_path / "pcdet/__init__.py").write_text("from .version import __version__")
    (tmp_path / "mmcv/_ext.py").touch()
    script = "import jit3d; jit3d.install_aliases(); import pcdet, mmcv._ext"
    script += "; print(pcdet.version.__name__, mmcv._ext.__name__)"
    assert python("-c", script) == "jit3d.extensions.pcdet_version mmcv._ext"


def test_part_labels_of_points_in_a_boxs_margin_stay_within_range(python, tmp_path):
    heads = tmp_path / "pcdet/models/dense_heads"
    heads.mkdir(parents=True)
    (heads / "point_head_template.py").write_text("""
class PointHeadTemplate:
    def assign_stack_targets(self, labels):
        return {"point_part_labels": labels}
""")
    script = """
import jit3d, torch
jit3d.install_aliases()
from pcdet.models.dense_heads.point_head_template import PointHeadTemplate
assign = PointHeadTemplate().assign_stack_targets
print(assign(torch.tensor([-4e-6, 0.25, 1 + 4e-6]))["point_part_labels"].tolist(), assign(None))
"""
    assert python("-c", script) == "[0.0, 0.25, 1.0] {'point_part_labels': None}"


def test_every_extension_of_a_checkout_imports_as_its_stand_in(python, tmp_path):
    names = [name for name in aliases._REPLACED if ".ops." in name]
    for name in names:
        tmp_path.joinpath(*name.split(".")[:-1]).mkdir(parents=True)
    script = "".join("from {} import {} as ours; print(ours.__name__)\n".format(*name.rsplit(".", 1)) for name in names)
    (tmp_path / "imports.py").write_text(script)
    supplied = python("-m", "jit3d.run", "imports.py").split()
    assert len(names) == 9 and supplied == [f"jit3d.extensions.{name.rpartition('.')[2]}" for name in names]


def test_a_function_that_a_stand_in_lacks_raises_only_when_it_is_called(python, tmp_path):
    (tmp_path / "mmcv").mkdir()
    script = """
import jit3d; jit3d.install_aliases()
from mmcv._ext import carafe_forward
try:
    carafe_forward(1, scale_factor=2)
except NotImplementedError as error:
    print(error)
"""
    assert python("-c", script) == "jit3d stands in for mmcv._ext, and does not have its `carafe_forward`"


def test_it_is_an_error_to_install_them_too_late(python, tmp_path):
    (tmp_path / "spconv.py").touch()
    with pytest.raises(AssertionError, match="RuntimeError: `spconv` is already imported"):
        python("-c", "import spconv, jit3d; jit3d.install_aliases()")


@pytest.mark.parametrize("steps", ["jit3d.install_aliases(); import gsplat", "import gsplat; jit3d.install_aliases()"])
def test_gsplat_keeps_all_but_its_rasterization(python, steps):
    pytest.importorskip("gsplat")
    script = f"""
import jit3d; {steps}
assert gsplat.rasterization is gsplat.rendering.rasterization is jit3d.gsplat.rasterization
print(gsplat.DefaultStrategy.__module__)
"""
    assert python("-c", script) == "gsplat.strategy.default"


@pytest.mark.parametrize("backend", ["types.SimpleNamespace(_C=None)", "None"], ids=["no_toolkit", "failed_build"])
def test_what_needs_gsplats_extension_is_refused_by_name(python, backend):
    pytest.importorskip("gsplat")
    script = f"""
import sys, types, jit3d; jit3d.install_aliases()
sys.modules["gsplat.cuda._backend"] = {backend}
import gsplat, torch
for call in gsplat.rasterization_2dgs, gsplat.isect_offset_encode:
    try:
        call(torch.ones(2), 1, 1, 1)
    except NotImplementedError as error:
        print(str(error).split("`")[1])
"""
    assert python("-c", script).split() == ["rasterization_2dgs", "intersect_offset"]


@pytest.mark.parametrize(("version", "radii", "alpha"), [("1.4.0", "1 1", "0.999"), ("1.6.0", "1 1 2", "0.990")])
def test_other_versions_of_gsplat_get_their_own_results_and_no_build(python, tmp_path, version, radii, alpha):
    """The package is a mock. As in 1.6, importing it would load the extension; as in 1.4, `covars` comes early."""
    sources = {
        "__init__": "from .cuda import _wrapper\nfrom .rendering import rasterization",
        "version": f"__version__ = {version!r}",
        "rendering": "def rasterization(means, quats, scales, opacities, colors, viewmats, Ks, covars, **rest): ...",
        "cuda/__init__": "",
        "cuda/_wrapper": "from ._backend import _C" if version == "1.6.0" else "",
        "cuda/_backend": "raise SystemExit('compiling')",
    }
    (tmp_path / "gsplat/cuda").mkdir(parents=True)
    for name, source in sources.items():
        (tmp_path / f"gsplat/{name}.py").write_text(source)
    script = """
import gsplat, torch
torch.set_default_device("cuda" if torch.cuda.is_available() else "cpu")
lens = torch.tensor([[[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]]])
scene = torch.eye(3)[2:], None, None, torch.ones(1), torch.ones(1, 3), torch.eye(4)[None], lens, torch.eye(3)[None]
_, alphas, meta = gsplat.rasterization(*scene, width=1, height=1, packed=False)
print(*meta["radii"].shape, f"{alphas.item():.3f}")
"""
    (tmp_path / "train.py").write_text(script)
    assert python(*RUN, "train.py") == f"{radii} {alpha}"


@pytest.mark.parametrize("program", [["tools/train.py"], ["-m", "tools.train"]])
def test_a_program_sees_what_python_would_show_it(python, tmp_path, program):
    (tmp_path / "tools").mkdir()
    (tmp_path / "tools/train.py").write_text("import sys; print(__name__, __file__, sys.argv, sys.path[0])")
    assert python(*RUN, *program, "--help", "-m") == python(*program, "--help", "-m")


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["fail.py"], 7, ""),
        ([], 2, "nothing to run"),
        (["absent.py"], 2, "there is no file absent.py"),
        (["--fast", "fail.py"], 2, "unknown option --fast"),
    ],
)
def test_exit_status(tmp_path, arguments, status, message):
    (tmp_path / "fail.py").write_text("raise SystemExit(7)")
    result = subprocess.run([sys.executable, *RUN, *arguments], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == status
    assert message in result.stderr


def test_data_loader_workers_have_the_aliases(python, tmp_path):
    script = """
import torch

class Owners(torch.utils.data.IterableDataset):
    def __iter__(self):
        yield owners()

if __name__ == "__main__":
    for method in "fork", "spawn", "forkserver":
        print(*torch.utils.data.DataLoader(Owners(), batch_size=None, num_workers=1, multiprocessing_context=method))
"""
    (tmp_path / "train.py").write_text(IMPORTS + script)
    assert python(*RUN, "train.py").splitlines() == [ALL_OURS] * 3


@pytest.mark.parametrize("is_outside", [False, True])
def test_ranks_under_torchrun_have_the_aliases(python, tmp_path, is_outside):
    script = "import os, pathlib; pathlib.Path('rank' + os.environ['RANK']).write_text(owners())"
    (tmp_path / "train.py").write_text(IMPORTS + script)
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    torchrun += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    python(*(RUN + torchrun if is_outside else torchrun + RUN), "train.py")
    assert [path.read_text() for path in tmp_path.glob("rank*")] == [ALL_OURS] * 2


def test_a_child_still_runs_the_sitecustomize_of_its_site(python, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("owner = 'site'")
    child = "import sitecustomize, spconv; print(sitecustomize.owner, spconv.__name__)"
    parent = (
        f"import subprocess, sys, jit3d; jit3d.install_aliases(); subprocess.run([sys.executable, '-c', {child!r}])"
    )
    assert python("-c", parent, PYTHONPATH=f"{tmp_path}{os.pathsep}{os.environ['PYTHONPATH']}") == "site jit3d.spconv"


def test_a_child_without_jit3d_keeps_its_own_packages(python, tmp_path):
    (tmp_path / "spconv.py").touch()
    python("-m", "venv", "--without-pip", "other")
    startup = python("-c", "import os, jit3d; jit3d.install_aliases(); print(os.environ['PYTHONPATH'].split(':')[0])")
    command = [tmp_path / "other/bin/python", "-c", "import spconv; print(spconv.__name__)"]
    result = subprocess.run(command, cwd=tmp_path, env={"PYTHONPATH": startup}, capture_output=True, text=True)
    assert (result.stdout, result.stderr) == ("spconv\n", "")

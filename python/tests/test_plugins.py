"""An application's own operators from Python and JAX. Run as a script, this file calls those of the plugin `probe`."""

import os
import re
import subprocess

import pytest
import torch

from conftest import CHECKOUT
from jit3d import Error, ops

pytestmark = pytest.mark.slow

BUILD = CHECKOUT / "build"


def build_plugin(path, folder, *sources):
    includes = [f"-I{each}" for each in (CHECKOUT, CHECKOUT / "include", path.parent)]
    link = [f"-L{BUILD}", "-ljit3d", f"-Wl,-rpath,{BUILD}"]
    subprocess.run(
        [os.environ.get("CC", "cc"), "-shared", "-fPIC", *includes, *sources, *link, "-o", path], cwd=folder, check=True
    )


def test_the_page_on_adding_an_operator(python, tmp_path):
    pytest.importorskip("jax")
    example = CHECKOUT / "examples/interpolate"
    header = python("-m", "jit3d", "ops", "--header", example / "acme_interpolate.yaml")
    (tmp_path / "acme_interpolate.h").write_text(header + "\n")
    build_plugin(tmp_path / "acme.so", example, "launch.c", "reference.c")
    blocks = re.findall(r"```python\n(.*?)```", (CHECKOUT / "docs/adding-an-operator.md").read_text(), re.DOTALL)
    assert [python("-c", block) for block in blocks] == ["[[1.5], [4.0]]"] * 2
    assert "def acme_interpolate(" in python("-m", "jit3d.stubs", JIT3D_PLUGINS="acme.so")


def test_lists_changed_inputs_any_rank_and_capacities(python, tmp_path):
    build_plugin(tmp_path / "probe.so", CHECKOUT, "tests/conformance/probe.c")
    python(__file__, JIT3D_PLUGINS="probe.so")


def test_a_file_that_is_no_plugin_is_named(tmp_path):
    for path in tmp_path / "absent.so", BUILD / "libjit3d.so.0":
        with pytest.raises(Error, match=re.escape(path.name)):
            ops.load(path)


def step_and_select(weights, changes, steps):
    ops.probe_step(weights=weights, changes=changes, steps=steps, rate=2)
    return ops.probe_double(input=weights[1]), ops.probe_select(values=weights[0]).kept


if __name__ == "__main__":
    torch.set_default_device("cuda" if torch.cuda.is_available() else "cpu")
    for function in step_and_select, torch.compile(step_and_select, backend="aot_eager", fullgraph=True):
        weights, steps = [torch.arange(-5.0, 35), torch.zeros(2, 3, 4)], torch.tensor(7, dtype=torch.int32)
        doubled, kept = function(weights, [torch.ones_like(each) for each in weights], steps)
        assert steps == 8 and weights[0]._version > 0
        assert torch.equal(doubled, torch.full((2, 3, 4), 4.0)) and kept.tolist() == list(range(4, 40))
    torch.library.opcheck(torch.ops.jit3d.probe_step.default, (weights, [each + 1 for each in weights], steps))
    with pytest.raises(ValueError, match="`weights` must be contiguous"):
        step_and_select([weights[0][::2]], [weights[0][:20] + 1], steps)

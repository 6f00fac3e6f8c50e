"""docs/networks.md, from a checkpoint to the C program."""

import re
import shlex
import subprocess

import numpy as np
import pytest
import torch

from network_support import CHECKOUT, GUIDE, guide_code
from spconv_support import assert_agree

DETECTOR = """
import spconv.pytorch as spconv
from torch import nn

class Backbone(spconv.SparseSequential):
    def forward(self, features, coords, batch_size):
        x = super().forward(spconv.SparseConvTensor(features, coords, [41, 1600, 1408], batch_size))
        return x.dense().flatten(1, 2)

def build_backbone():
    downs = (spconv.SparseConv3d(8, 8, 3, 2, 1) for _ in range(5))
    return Backbone(spconv.SubMConv3d(4, 8, 3), nn.BatchNorm1d(8), nn.ReLU(), *downs)
"""
TRAINING = """
import jit3d, torch
jit3d.install_aliases()
import detector
torch.save(detector.build_backbone().state_dict(), "checkpoint.pth")
"""
SAVING = 'torch.save([model(scan)["bev"].detach(), bev], "results.pth")'


@pytest.mark.slow
def test_the_guide(tmp_path, python):
    def run(program, *words):
        subprocess.run([CHECKOUT / "build" / program, *words], cwd=tmp_path, check=True, timeout=300)

    (tmp_path / "detector.py").write_text(DETECTOR)
    (np.random.default_rng(0).random((300, 4), np.float32) / 2).tofile(tmp_path / "scan.bin")
    python("-c", "\n".join([TRAINING, guide_code("## From a checkpoint"), guide_code("## From Python"), SAVING]))
    expected, from_python = torch.load(tmp_path / "results.pth")

    commands = [shlex.split(line, comments=True) for line in re.findall(r"^    (jit3d net .*)", GUIDE, re.MULTILINE)]
    for command in commands:
        run(*command)
    run("examples/backbone", "second.safetensors", "scan.bin", "bev.bin")
    from_c = np.fromfile(tmp_path / "bev.bin", np.float16).reshape(expected.shape)
    for result in from_python, torch.from_numpy(np.load(tmp_path / "bev.npy")), torch.from_numpy(from_c):
        assert_agree(result, expected, 5e-3)

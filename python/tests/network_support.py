"""What the tests of whole networks share."""

import json
from pathlib import Path

import torch

import jit3d.spconv.pytorch as spconv
from spconv_support import assert_agree, random_tensor

CHECKOUT = Path(__file__).resolve().parents[2]
GUIDE = (CHECKOUT / "docs/networks.md").read_text()


def guide_code(heading):
    """The first block of Python under it."""
    return GUIDE.split(heading)[1].split("```python\n")[1].split("```")[0]


def sparse(device, rows=90, batch=2, seed=0, **options):
    tensor = random_tensor(device, rows=rows, batch=batch, seed=seed, **options)
    return tensor.replace_feature(tensor.features.detach())


def description(path: Path):
    data = path.read_bytes()
    return json.loads(json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])["__metadata__"]["jit3d.network"])


def assert_same(actual, expected, tolerance=1e-4):
    """Results of any nesting."""
    assert type(actual) is type(expected) or isinstance(expected, tuple)
    if isinstance(expected, spconv.SparseConvTensor):
        actual, expected = ([x.features, x.indices, x.spatial_shape, x.batch_size] for x in (actual, expected))
    if isinstance(expected, dict):
        assert actual.keys() == expected.keys()
        actual, expected = [actual[key] for key in expected], list(expected.values())
    if isinstance(expected, list | tuple):
        for ours, theirs in zip(actual, expected, strict=True):
            assert_same(ours, theirs, tolerance)
    elif isinstance(expected, torch.Tensor):
        assert (actual.dtype, actual.shape, actual.device) == (expected.dtype, expected.shape, expected.device)
        if expected.numel():
            assert_agree(actual, expected.detach(), tolerance)
    else:
        assert actual == expected

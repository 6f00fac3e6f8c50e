"""jit3d.jax.ops against the same operators under torch."""

import numpy as np
import pytest
import torch

from jit3d import ops
from spconv_support import random_tensor

jax = pytest.importorskip("jax")
jax_ops = pytest.importorskip("jit3d.jax.ops")

pytestmark = pytest.mark.slow


def as_jax(arguments):
    return {name: each.detach().cpu().numpy() if torch.is_tensor(each) else each for name, each in arguments.items()}


def assert_same(actual, expected):
    np.testing.assert_allclose(actual, expected.detach().cpu(), rtol=1e-5, atol=1e-6)


@pytest.fixture
def sites(device):
    x = random_tensor(device)
    return {"coords": x.indices, "features": x.features, "batch": 2, "shape": x.spatial_shape}


@pytest.mark.parametrize(("name", "options"), [("to_dense", {}), ("global_pool", {}), ("global_pool", {"average": 1})])
def test_results_and_gradients(sites, name, options):
    def first_result(module, arguments):
        return getattr(results := getattr(module, name)(**arguments, **options), "pooled", results)

    expected, arguments = first_result(ops, sites), as_jax(sites)
    actual, pull_back = jax.vjp(
        jax.jit(lambda f: first_result(jax_ops, arguments | {"features": f})), arguments["features"]
    )
    assert_same(actual, expected)
    assert_same(*pull_back(actual), *torch.autograd.grad(expected, sites["features"], expected))


def test_a_buffer_passes_between_operators(device):
    grid, coords = {"batch": 1, "cells": (1, 3, 2)}, torch.tensor([[2, 1, 0, 0], [0, 0, 0, 0], [2, 1, 0, 0]]).int()
    built = jax_ops.bev_map(**grid, coords=coords.numpy(), dtype=np.float32, channels=8)
    pooled = jax_ops.bev(**grid, map=built, features=np.ones((3, 8), np.float32))
    assert pooled[0, 0, :, :, 0].tolist() == [[1, 0], [0, 0], [0, 2]]


def test_indices_are_int32_unless_jax_has_int64(device):
    points = torch.rand(40, 3, device=device)
    expected = ops.fps(points=points, samples=6).indices
    indices = jax.vmap(lambda cloud: jax_ops.fps(points=cloud, samples=6).indices)(np.stack([points.cpu()] * 2))
    assert indices.dtype == np.int32 and indices.tolist() == [expected.tolist()] * 2


def test_a_counted_result_is_padded_with_zeros(device):
    dense = torch.zeros(1, 5, 8, device=device).index_fill_(1, torch.tensor([1, 3], device=device), 7)
    found = jax_ops.from_dense(dense=dense.cpu().numpy(), capacity=4)
    assert (found.count, found.coords[:, 1].tolist(), found.features[:, 0].tolist()) == (2, [1, 3, 0, 0], [7, 7, 0, 0])
    slopes = jax.grad(lambda grid: jax_ops.from_dense(dense=grid, capacity=4).features.sum())(dense.cpu().numpy())
    assert slopes[0, :, 0].tolist() == [0, 1, 0, 1, 0]


def test_what_is_wrong_or_missing_raises(sites):
    arguments = as_jax(sites)
    with pytest.raises(ValueError, match="`features` has shape"):
        jax_ops.to_dense(**arguments | {"features": arguments["features"][1:]})
    with pytest.raises(NotImplementedError, match="handle"):
        jax_ops.submanifold_map(coords=arguments["coords"], batch=2, shape=arguments["shape"])
    with pytest.raises(NotImplementedError, match="no gradient for `points`"):
        jax.grad(lambda points: jax_ops.fps(points=points, samples=2, gathered=True).gathered.sum())(
            np.eye(3, dtype="f")
        )
    jax_ops.to_dense(**arguments | {"batch": 1}).block_until_ready()
    with pytest.raises(Exception, match="check the batch size"):
        jax_ops.to_dense(**arguments).block_until_ready()

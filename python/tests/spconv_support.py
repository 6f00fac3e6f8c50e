"""What the spconv tests share: inputs, and results in an order that two packages can agree on."""

import math
from collections.abc import Sequence
from typing import Any

import torch

import jit3d.spconv.pytorch as spconv


def random_tensor(device, shape=(7, 8, 9), channels=8, rows=90, batch=2, seed=0, dtype=torch.float32):
    """Distinct sites in no order, with features that are a leaf."""
    generator = torch.Generator().manual_seed(seed)
    cells = torch.randperm(batch * math.prod(shape), generator=generator)[:rows]
    indices = torch.stack(torch.unravel_index(cells, (batch, *shape)), 1).int()
    features = torch.randn(rows, channels, generator=generator).to(device, dtype).requires_grad_()
    return spconv.SparseConvTensor(features, indices.to(device), shape, batch)


def convert(tensor, package, device):
    features = tensor.features.detach().to(device).requires_grad_()
    return package.SparseConvTensor(features, tensor.indices.to(device), tensor.spatial_shape, tensor.batch_size)


def ascending(tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The indices and features, sorted by sample and coordinates."""
    cells = tensor.indices[:, 0].long()
    for axis, extent in enumerate(tensor.spatial_shape, 1):
        cells = cells * extent + tensor.indices[:, axis]
    order = cells.argsort()
    return tensor.indices[order], tensor.features[order]


def gradients(output: torch.Tensor, leaves: Sequence[torch.Tensor]) -> tuple[torch.Tensor, ...]:
    """For a gradient of the output that depends on its shape alone."""
    upstream = torch.randn(output.shape, generator=torch.Generator().manual_seed(1))
    return torch.autograd.grad(output, leaves, upstream.to(output))


def outcome(network, tensor, backward=True) -> dict[str, Any]:
    output = network(tensor)
    if isinstance(output, torch.Tensor):
        results = {"features": output}
    else:
        indices, features = ascending(output)
        results = {"features": features, "indices": indices, "shape": torch.tensor(output.spatial_shape)}
    if backward:
        leaves = {"input": tensor.features, **dict(network.named_parameters())}
        results |= zip(leaves, gradients(results["features"], list(leaves.values())), strict=True)
    return {name: value.detach().cpu() for name, value in results.items()}


def assert_agree(actual, expected, tolerance=1e-5):
    """Tensors or dictionaries of them, within a fraction of each one's largest magnitude. Integers must be equal."""
    if isinstance(expected, torch.Tensor):
        actual, expected = {"result": actual}, {"result": expected}
    assert actual.keys() == expected.keys()
    for name, wanted in expected.items():
        limit = tolerance * wanted.abs().max().item() if wanted.is_floating_point() else 0
        torch.testing.assert_close(
            actual[name].double().cpu(),
            wanted.double().cpu(),
            rtol=0,
            atol=limit,
            msg=lambda text, n=name: f"{n}: {text}",
        )


def small_unet(package=spconv):
    return package.SparseSequential(
        package.SubMConv3d(8, 8, 3, indice_key="fine"),
        torch.nn.Tanh(),
        package.SparseConv3d(8, 8, 3, stride=2, padding=1, indice_key="down"),
        package.SparseInverseConv3d(8, 8, 3, indice_key="down"),
        package.SubMConv3d(8, 8, 3, indice_key="fine", bias=False),
    )


def outgrown_layer():
    return spconv.SparseConvTranspose1d(1, 1, 64, 64, bias=False)


def outgrowing_tensor(device, rows=2100):
    """Under `outgrown_layer` it has more outputs than are guessed, the first time for each power of two."""
    indices = torch.nn.functional.pad(torch.arange(rows, dtype=torch.int32, device=device)[:, None], (1, 0))
    return spconv.SparseConvTensor(torch.rand(rows, 1, device=device), indices, [rows], 1)

"""Packed cameras in torch's operators, from which the kernels that pack them take their gradients."""

import torch


def cofactors(matrices: torch.Tensor) -> torch.Tensor:
    """The transposed inverses of [..., 3, 3] matrices, times their determinants."""
    twice = torch.cat((matrices, matrices), -2)
    return torch.cross(twice[..., 1:4, :], twice[..., 2:5, :], -1)


def pinholes(viewmats: torch.Tensor, intrinsics: torch.Tensor, needs_position: bool) -> torch.Tensor:
    """What splat_pinholes computes."""
    rotations, translations = viewmats[:, :3, :3], viewmats[:, :3, 3]
    fields = [rotations.flatten(1), translations, intrinsics.diagonal(0, 1, 2)[:, :2], intrinsics[:, :2, 2]]
    if needs_position:
        inverses = cofactors(rotations)  # a view may be scaled, so its transpose would not do
        determinants = (inverses[:, 0] * rotations[:, 0]).sum(1, keepdim=True)
        fields.append((inverses * translations[:, :, None]).sum(1) / -determinants)
    return torch.nn.functional.pad(torch.cat(fields, 1), (0, 1 if needs_position else 4))


def perspective(
    view: torch.Tensor, projection: torch.Tensor | None, position: torch.Tensor, width: int, height: int
) -> torch.Tensor:
    """What splat_camera computes from transposed matrices, but for constants. Without a projection the lens is one.

    The lens is the projection's x, y and w rows times the inverse of the view, scaled to end in 1.
    """
    axes, lens = view[:3, :3].T, view.new_zeros(4)
    if projection is not None:
        clip = torch.cat((projection[:3, :2], projection[:3, 3:]), 1).T
        matrix = (clip[:, None] * cofactors(axes)).sum(2)  # a product that neither autocast nor TF32 rounds
        x, y = matrix[0] * (width / 2), matrix[1] * (height / 2)
        lens = torch.stack([x[0], y[1], x[2], y[2]]) / matrix[2, 2]
    return torch.cat((axes.flatten(), view[3, :3], lens, position, view.new_zeros(1)))[None]

"""Times a forward and backward pass of the rasterizer from PyTorch, and prints a JSON line for each way to call it.

    python bench/python_splat.py DATA [VIEW...]

python/VIEW/fwd+bwd goes through jit3d.diff_gaussian_rasterization, with new settings and a new module on every call,
as trainers have it. The further rows go through its three-result form, jit3d.gsplat and, if installed, gsplat itself.
The scenes, the timing and the checks are those of splat_peer.py. The exit status is 1 if a check fails.
"""

import argparse
import contextlib
import importlib.util
import json
import math
import sys
from collections.abc import Iterator
from pathlib import Path

import torch

import splat_peer as peer
from jit3d.diff_gaussian_rasterization import GaussianRasterizationSettings, GaussianRasterizer


def measure_inria(
    scene: peer.Gaussians, camera: peer.Camera, expected: tuple[float, ...], antialiasing: bool | None
) -> peer.Report:
    view = camera.world_to_camera[0]
    (fx, _, _), (_, fy, _), _ = camera.intrinsics[0].tolist()
    tanfovx, tanfovy = camera.width / (2 * fx), camera.height / (2 * fy)
    lens = view.new_tensor([[1 / tanfovx, 0, 0, 0], [0, 1 / tanfovy, 0, 0], [0, 0, 1, -0.01], [0, 0, 1, 0]])
    viewmatrix, projmatrix, campos, bg = view.T, (lens @ view).T, view.inverse()[:3, 3], view.new_zeros(3)
    inputs = *scene._replace(opacities=scene.opacities[:, None]), torch.zeros_like(scene.means)
    leaves = [tensor.detach().requires_grad_() for tensor in inputs]
    means, quats, scales, opacities, sh, means2d = leaves
    torch.manual_seed(0)
    grad_image = torch.rand(3, camera.height, camera.width, device=peer.DEVICE) * 2 - 1

    def call() -> tuple[torch.Tensor, ...]:
        settings = GaussianRasterizationSettings(
            image_height=camera.height,
            image_width=camera.width,
            tanfovx=tanfovx,
            tanfovy=tanfovy,
            bg=bg,
            scale_modifier=1.0,
            viewmatrix=viewmatrix,
            projmatrix=projmatrix,
            sh_degree=math.isqrt(sh.shape[1]) - 1,
            campos=campos,
            prefiltered=False,
            debug=False,
            antialiasing=antialiasing,
        )
        image = GaussianRasterizer(settings)(means, means2d, opacities, shs=sh, scales=scales, rotations=quats)[0]
        return image, *torch.autograd.grad(image, leaves, grad_image)

    image, *gradients = call()
    checked = peer.is_right(image.detach().double().mean((1, 2)).tolist(), expected, gradients)
    extra_mib = peer.peak_extra_mebibytes(call)
    return {"us": round(peer.wall_microseconds(call), 2), "checked": checked, "extra_mib": round(extra_mib, 1)}


def measure(folder: Path, view: str) -> Iterator[peer.Report]:
    scene, camera = peer.load_scene(folder, view.partition("-")[0]), peer.load_camera(folder, view)
    workload, expected = f"python/{view}/fwd+bwd", peer.MEAN_COLOURS[view]
    yield {"workload": workload, **measure_inria(scene, camera, expected, None)}
    yield {"workload": f"{workload}/inverse-depth", **measure_inria(scene, camera, expected, False)}
    for module in filter(importlib.util.find_spec, ("jit3d.gsplat", "gsplat")):
        for packed in False, True:
            with contextlib.redirect_stdout(sys.stderr):  # gsplat prints when it compiles
                result = peer.measure_mode(scene, camera, expected, True, packed, module)
            yield {
                "workload": f"{workload}/{module}-{'packed' if packed else 'unpacked'}",
                "us": round(result.us, 2),
                "checked": result.checked,
                "extra_mib": round(result.extra_mib, 1),
            }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder that `jit3d bench --data` takes")
    parser.add_argument(
        "views", nargs="*", default=["playbot-front"], metavar="view", help=", ".join(peer.MEAN_COLOURS)
    )
    arguments = parser.parse_args()
    all_checked = True
    for view in arguments.views:
        if view not in peer.MEAN_COLOURS:
            parser.error(f"there is no view {view}")
        for report in measure(arguments.data, view):
            print(json.dumps({**report, "device": torch.cuda.get_device_name()}), flush=True)
            all_checked &= bool(report["checked"])
    return 0 if all_checked else 1


if __name__ == "__main__":
    sys.exit(main())

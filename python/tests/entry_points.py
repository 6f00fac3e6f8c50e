"""Every operator as a function of one floating-point tensor, for the tests that must hold for all of them."""

import torch

import jit3d.spconv.pytorch as spconv
from jit3d import boxes, fps
from jit3d.bev import BevMap, bevdet, bevfusion, conch
from jit3d.diff_gaussian_rasterization import GaussianRasterizer
from jit3d.extensions import torch_scatter
from jit3d.gsplat import rasterization
from jit3d.points import (
    Clouds,
    Segments,
    ball_query,
    curve_codes,
    group,
    group_ranks,
    interpolate,
    knn,
    vector_pool,
    voxel_query,
    voxel_table,
)
from jit3d.spconv.pytorch.functional import sparse_add
from jit3d.spconv.pytorch.utils import PointToVoxel
from spconv_support import random_tensor
from splat_scenes import HEIGHT, WIDTH, random_scene, uniform
from test_inria import arguments_for, settings_for


def sparse_operators(device):
    x = random_tensor(device)
    x = x.replace_feature(features := x.features.detach())
    layer = spconv.SubMConv3d(8, 8, 3).to(device).requires_grad_(False)

    def with_parameter(name):
        return lambda value: torch.func.functional_call(layer, {name: value}, (x,)).features

    def on_features(operator):
        return lambda value: getattr(result := operator(x.replace_feature(value)), "features", result), features

    return {
        "convolution": on_features(layer),
        "weight": (with_parameter("weight"), layer.weight.data),
        "bias": (with_parameter("bias"), layer.bias.data),
        "max pool": on_features(spconv.SparseMaxPool3d(3, 2, 1)),
        "global pool": on_features(spconv.SparseGlobalAvgPool()),
        "dense": on_features(spconv.ToDense()),
        "sum": on_features(lambda y: sparse_add(x, y)),
        "from_dense": (lambda value: spconv.SparseConvTensor.from_dense(value).features, features.view(2, 3, 3, 5, 8)),
    }


def bev_operators(device):
    features, depth = uniform(0, 4, 8).to(device), uniform(1, 1, 2, 2).to(device)
    ranks = torch.arange(4, dtype=torch.int32, device=device)
    cells, lengths = torch.nn.functional.pad(ranks[:, None], (0, 3)), torch.ones_like(ranks)
    bev_map, pixels = BevMap.from_coords(cells, (1, 1, 4, 1)), features.view(2, 2, 8)

    def lift(value):
        return bevdet.bev_pool_v2(value, pixels[None, None], ranks, ranks, ranks, (1, 1, 1, 4, 8), ranks, lengths)

    return {
        "BevMap": (bev_map.pool, features),
        "BEVFusion": (lambda value: bevfusion.bev_pool(value, cells, 1, 1, 4, 1), features),
        "BEVDet": (lift, depth[None, None]),
        "Conch": (lambda value: conch.bev_pool(value, cells, ranks, lengths, 1, 1, 4, 1), features),
        "Conch backward": (lambda of: conch.bev_pool_backward(of, cells, ranks, lengths), features.view(1, 1, 4, 1, 8)),
    }


def rasterizers(device):
    scene = {name: tensor.detach() for name, tensor in random_scene(device, count=8).items()}
    settings, arguments = settings_for(scene), arguments_for(scene, means2D=torch.zeros_like(scene["means"]))
    scene["backgrounds"] = settings.bg

    def inria(name):
        if name in arguments:
            return lambda value: GaussianRasterizer(settings)(**{**arguments, name: value})[0], arguments[name]
        return lambda value: GaussianRasterizer(settings._replace(**{name: value}))(**arguments)[0], getattr(
            settings, name
        )

    def gsplat(name, pick=lambda results: results[0]):
        return lambda value: pick(
            rasterization(**{**scene, name: value}, width=WIDTH, height=HEIGHT, sh_degree=1)
        ), scene[name]

    return {
        **{
            f"Inria {name}": inria(name)
            for name in ("opacities", "means2D", "viewmatrix", "projmatrix", "campos", "bg")
        },
        **{f"gsplat {name}": gsplat(name) for name in ("opacities", "viewmats", "Ks", "backgrounds")},
        "gsplat meta": gsplat("means", lambda results: results[2]["means2d"]),
    }


def point_operators(device):
    points, counts = uniform(0, 20, 3).to(device), torch.tensor([20])
    voxelize = PointToVoxel([1] * 3, [-1] * 3 + [1] * 3, 3, 6, 2, device)
    return {
        "voxelizer": (lambda value: voxelize(value)[0], points),
        "pytorch3d": (lambda value: fps.sample_farthest_points(value, K=4)[0], points[None]),
        "sampling": (lambda value: fps.farthest_point_indices(value, 4), points[None]),
        "mmcv": (lambda value: fps.furthest_point_sample(value, 4), points[None]),
        "OpenPCDet": (lambda value: fps.stack_farthest_point_sample(value, counts, 4), points),
        "Pointcept": (lambda value: fps.farthest_point_sampling(value, counts, counts // 5), points),
        "torch_cluster": (fps.fps, points),
    }


def segment_operators(device):
    features, index = uniform(0, 6, 4).to(device), torch.tensor([2, 0, 2, 3, 0, 2], device=device)
    return {
        "by key": (lambda value: Segments.from_keys(index * 7).reduce(value, "mean"), features),
        "by index": (lambda value: Segments.from_index(index, 5).max(value)[0], features),
        "uncounted index": (lambda value: Segments.from_index(index).reduce(value), features),
        "uncounted scatter": (lambda value: torch_scatter.scatter_max(value, index, 0)[0], features),
        "by counts": (lambda value: Segments.from_counts(index[:3]).reduce(value), features),
        "ranks": (lambda value: group_ranks((2 * value[:, 0]).long()), features),
        "codes": (lambda value: curve_codes((99 * value[:, :3]).int(), index, 8, "hilbert"), features),
        "matrix": (lambda value: fps.furthest_point_sample_with_dist(value[None, :4], 3), features),
    }


def box_operators(device):
    cars, points = uniform(0, 6, 7).abs().to(device) + 0.5, uniform(1, 20, 3).abs().to(device) + 0.5
    return {
        "IoU": (lambda value: boxes.iou(value, cars) + boxes.iof(value, cars, dims=3, aligned=True), cars),
        "NMS": (lambda value: boxes.nms(value, value[:, 0], 0.3), cars),
        "points in boxes": (lambda value: boxes.points_in_boxes(value, cars), points),
        "RoI grid": (lambda value: boxes.roi_grid_pool(points, value, cars, 2), points),
        "RoI points": (lambda value: boxes.roi_point_pool(value, value, cars, 3).pooled, points),
    }


def neighbour_operators(device):
    cloud, halves = uniform(0, 8, 3).to(device), Clouds(torch.tensor([0, 5, 8], device=device))
    cells = torch.nn.functional.pad((2 * cloud).int().clamp(0, 1), (1, 0))

    def mixed(value):
        nearest = knn(value, 3, clouds=halves)
        return interpolate(value, nearest.indices, nearest.weights())

    def windows(value):
        return voxel_query(voxel_table(cells, 1, (2, 2, 2)), value, value, cells, (1, 1, 1), 0.5, 3)

    def vectors(value):
        lists = ball_query(cloud, 0.5, 3, padding="minus_one").indices
        return vector_pool(cloud, value, cloud, lists, 0.5, (2, 2, 1)).features

    return {
        "vectors": (vectors, cloud),
        "nearest": (mixed, cloud),
        "balls": (lambda value: group(value.mT, ball_query(value, 0.5, 3).indices, channels_first=True), cloud[None]),
        "windows": (windows, cloud),
    }

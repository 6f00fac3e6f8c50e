"""Makes the packages that jit3d replaces import as ours, for code that cannot be edited.

Child processes load this file on its own as they start, so it imports only the standard library.
"""

import importlib.abc
import importlib.util
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

# Each module's stand-in, within jit3d. A package brings its submodules.
_REPLACED = {
    "spconv": "spconv",
    "cumm": "cumm",
    "diff_gaussian_rasterization": "diff_gaussian_rasterization",
    "fused_ssim": "extensions.fused_ssim",
    "simple_knn": "extensions.simple_knn",
    "pointops": "extensions.pointops",
    "pcdet.ops.bev_pool.bev_pool_ext": "extensions.bev_pool_ext",
    "pcdet.ops.ingroup_inds.ingroup_inds_cuda": "extensions.ingroup_inds_cuda",
    "pcdet.ops.iou3d_nms.iou3d_nms_cuda": "extensions.iou3d_nms_cuda",
    "pcdet.ops.pointnet2.pointnet2_batch.pointnet2_batch_cuda": "extensions.pointnet2_batch_cuda",
    "pcdet.ops.pointnet2.pointnet2_stack.pointnet2_stack_cuda": "extensions.pointnet2_stack_cuda",
    "pcdet.ops.roiaware_pool3d.roiaware_pool3d_cuda": "extensions.roiaware_pool3d_cuda",
    "pcdet.ops.roipoint_pool3d.roipoint_pool3d_cuda": "extensions.roipoint_pool3d_cuda",
    "projects.BEVFusion.bevfusion.ops.bev_pool.bev_pool_ext": "extensions.bev_pool_ext",
    "projects.BEVFusion.bevfusion.ops.voxel.voxel_layer": "extensions.voxel_layer",
}
# These have more than jit3d does, so an installed one is left alone.
_SUPPLIED_IF_ABSENT = {
    "mmcv._ext": "extensions.mmcv_ext",
    "pcdet.version": "extensions.pcdet_version",
    "torch_cluster": "extensions.torch_cluster",
    "torch_scatter": "extensions.torch_scatter",
}
# Submodules of the originals whose functions the stand-in holds itself. Some are named as a function is.
_FLATTENED = {
    "pointops": "_C aggregation attention grouping interpolation query sampling subtraction utils",
    "torch_cluster": "fps graclus grid knn nearest radius rw sampler",
    "torch_scatter": "scatter segment_coo segment_csr",
    "torch_scatter.composite": "logsumexp softmax std",
}
# Those of an installed gsplat that hold its `rasterization`, or look its kernels up.
_GSPLAT_KERNELS = "gsplat.cuda._wrapper"
_GSPLAT_MODULES = _GSPLAT_KERNELS, "gsplat.cuda._losses_wrapper", "gsplat.relocation", "gsplat.rendering", "gsplat"
# Those that define the functions which its strategies and its optimizer call, and those that import them by name.
_GSPLAT_TRAINING = _GSPLAT_KERNELS, "gsplat.relocation", "gsplat.strategy.ops"
_GSPLAT_CALLERS = "gsplat.optimizers.selective_adam", "gsplat.strategy.mcmc"
_STARTUP_FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "_startup")


def install_aliases() -> None:
    """From now on the packages and extensions that jit3d replaces import as ours, as does what gsplat trains with.

    Those are `spconv`, `cumm`, `diff_gaussian_rasterization`, `fused_ssim`, `simple_knn`, `pointops` and the extensions
    of OpenPCDet and BEVFusion; and, unless they are installed, `torch_scatter`, `torch_cluster` and `mmcv._ext`.
    Call it before importing any of them. It imports none itself, and reaches child processes through PYTHONPATH.
    """
    for name, stand_in in _REPLACED.items():
        module = sys.modules.get(name)
        if module and module.__name__ != f"jit3d.{stand_in}":
            raise RuntimeError(f"`{name}` is already imported; call jit3d.install_aliases() before importing it")
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)
    for name in _GSPLAT_MODULES + _GSPLAT_TRAINING + _GSPLAT_CALLERS:
        if name in sys.modules:
            _adapt_gsplat(sys.modules[name])
    search_path = os.environ.get("PYTHONPATH", "")
    if _STARTUP_FOLDER not in search_path.split(os.pathsep):
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [_STARTUP_FOLDER, search_path]))


def _gsplat_adapter() -> ModuleType:
    return importlib.import_module("jit3d.gsplat._installed")


def _adapt_gsplat(module: ModuleType) -> None:
    _gsplat_adapter().adapt(module)
    importlib.import_module("jit3d.extensions.gsplat_training").adapt(module)


class _AliasLoader(importlib.abc.Loader):
    """Leaves our module itself under the other name, so that there is one of each class."""

    def __init__(self, stand_in: str) -> None:
        self.stand_in = stand_in

    def exec_module(self, module: ModuleType) -> None:
        ours = sys.modules[module.__name__] = importlib.import_module(self.stand_in)
        for child in _FLATTENED.get(module.__name__, "").split():
            sys.modules[f"{module.__name__}.{child}"] = ours
            vars(ours).setdefault(child, ours)


class _GsplatLoader(SourceFileLoader):
    """gsplat's other modules take their names from these, so they get ours too."""

    def exec_module(self, module: ModuleType) -> None:
        _gsplat_adapter().forgo_build_at_import()
        super().exec_module(module)
        _adapt_gsplat(module)


class _PointHeadLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        importlib.import_module("jit3d.extensions.pcdet_point_head").adapt(module)


# The modules that stay their projects' own, and are adapted once they have run.
_ADAPTING_LOADERS: dict[str, type[SourceFileLoader]] = {
    **dict.fromkeys((*_GSPLAT_TRAINING, "gsplat.rendering"), _GsplatLoader),
    "pcdet.models.dense_heads.point_head_template": _PointHeadLoader,
}


def _is_installed(name: str, path: Sequence[str] | None) -> bool:
    others = [finder for finder in sys.meta_path if finder is not _Finder and hasattr(finder, "find_spec")]
    return any(finder.find_spec(name, path) for finder in others)


def _stand_in(name: str, path: Sequence[str] | None) -> str | None:
    """The full name of our module for this one, if it is to have one."""
    if name in _REPLACED:
        return f"jit3d.{_REPLACED[name]}"
    if name in _SUPPLIED_IF_ABSENT:
        return None if _is_installed(name, path) else f"jit3d.{_SUPPLIED_IF_ABSENT[name]}"
    parent, _, child = name.rpartition(".")
    parents_own_name = getattr(sys.modules.get(parent), "__name__", parent)
    if parents_own_name != parent and parents_own_name.startswith("jit3d."):
        return f"{parents_own_name}.{child}"
    return None


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        stand_in = _stand_in(name, path)
        # A child may be another Python, which has no jit3d and keeps its own packages.
        if not (stand_in or name in _ADAPTING_LOADERS) or not importlib.util.find_spec("jit3d"):
            return None
        if stand_in:
            return ModuleSpec(name, _AliasLoader(stand_in)) if importlib.util.find_spec(stand_in) else None
        spec = PathFinder.find_spec(name, path)
        if spec and spec.origin:
            spec.loader = _ADAPTING_LOADERS[name](name, spec.origin)
        return spec

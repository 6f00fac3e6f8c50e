"""usage: python -m jit3d.run (SCRIPT | -m MODULE) [ARGUMENT...]

Runs a program as python would, with spconv, cumm, diff_gaussian_rasterization,
fused_ssim, simple_knn, the kernels that gsplat trains with, pointops and the
extensions of OpenPCDet and BEVFusion replaced by jit3d's, in its child processes
too. It also supplies torch_scatter, torch_cluster and mmcv._ext where they are
not installed."""

import runpy
import sys
from pathlib import Path
from types import ModuleType
from typing import NoReturn

from .aliases import install_aliases


def _refuse(reason: str) -> NoReturn:
    print(f"jit3d.run: {reason}\n{__doc__}", file=sys.stderr)
    sys.exit(2)


def _run_script(path: Path) -> None:
    """runpy.run_path would leave __file__ relative, and take __main__ away before threads and exit handlers end."""
    if not (sys.flags.isolated or getattr(sys.flags, "safe_path", False)):
        sys.path[0] = str(path.resolve().parent)
    module = sys.modules["__main__"] = ModuleType("__main__")
    module.__file__ = str(path)
    exec(compile(path.read_bytes(), path, "exec"), vars(module))


def main(arguments: list[str]) -> None:
    install_aliases()
    match arguments:
        case ["-h" | "--help"]:
            print(__doc__)
        case [] | ["-m"]:
            _refuse("there is nothing to run")
        case ["-m", module, *rest]:
            sys.argv = [module, *rest]
            runpy.run_module(module, run_name="__main__", alter_sys=True)
        case [option, *_] if option.startswith("-"):
            _refuse(f"unknown option {option}")
        case [script, *_] if not Path(script).is_file():
            _refuse(f"there is no file {script}")
        case [script, *_]:
            sys.argv = arguments
            _run_script(Path(script).absolute())


if __name__ == "__main__":
    main(sys.argv[1:])

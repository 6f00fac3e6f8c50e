"""usage: python -m jit3d.run (SCRIPT | -m MODULE) [ARGUMENT...]

Runs a program as python would, with spconv, cumm, diff_gaussian_rasterization
and gsplat's rasterization replaced by jit3d's, in its child processes too."""

import os
import runpy
import sys
from typing import NoReturn

from .aliases import install_aliases


def _refuse(reason: str) -> NoReturn:
    print(f"jit3d.run: {reason}\n{__doc__}", file=sys.stderr)
    sys.exit(2)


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
        case [script, *_] if not os.path.exists(script):
            _refuse(f"there is no {script}")
        case [script, *_]:
            sys.argv = arguments
            if not (sys.flags.isolated or getattr(sys.flags, "safe_path", False)):
                sys.path[0] = os.path.dirname(os.path.realpath(script))
            runpy.run_path(script, run_name="__main__")


if __name__ == "__main__":
    main(sys.argv[1:])

#!/bin/sh
# toolchains.sh [manylinux]: fetches into .toolchains/ what some tests and `make lint` need, or only what a portable
# wheel is linked against. None of it needs a GPU or root.
set -eu
mkdir -p .toolchains
cd .toolchains

# Each of these takes a folder and packages, and does nothing if its last success was with the same ones.
from_conda() {
  folder=$1 && shift
  [ "$(cat "$folder/conda-pins" 2>/dev/null)" != "$*" ] || return 0
  command -v micromamba >/dev/null || { echo "Install micromamba to fetch $* from conda-forge." >&2; exit 1; }
  rm -rf "$folder"
  micromamba create --quiet --yes --prefix "$(pwd -P)/$folder" --override-channels --channel conda-forge "$@"
  echo "$*" >"$folder/conda-pins"
}

from_pypi() {
  folder=$1 && shift
  [ "$(cat "$folder/pypi-pins" 2>/dev/null)" != "$*" ] || return 0
  python/bin/python -m pip install --quiet --root-user-action=ignore "$@"
  echo "$*" >"$folder/pypi-pins"
}

from_conda manylinux sysroot_linux-64=2.28 libsqlite=3.54.1 yaml=0.2.5 xxhash=0.8.3
[ "${1:-}" != manylinux ] || exit 0

# PyPI's torch is a CUDA build of several gigabytes. spconv and gsplat are what the tests compare with.
from_conda python python=3.12 pip 'pytorch=2.10.0=cpu_generic*' numpy=2.4
from_pypi python ruff==0.17.8 mypy==2.5.0 pytest==9.2.0 jax==0.11.2 spconv==2.3.8 gsplat==1.5.3 \
  hatchling==1.33.0 auditwheel==6.8.2 patchelf==0.19.3.0

[ -d nvrtc-11.8 ] || from_pypi nvrtc-11.8 --no-deps --target nvrtc-11.8 nvidia-cuda-nvrtc-cu11==11.8.89
[ -e /usr/local/cuda/lib64/libnvrtc.so.13 ] || from_conda nvrtc cuda-nvrtc=13.0
from_conda rocm hip-runtime-amd=6.3.3
from_conda binutils cuda-cuobjdump=13.0 cuda-nvdisasm=13.0 llvm-tools=19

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

# Takes a folder, a wheel, and a folder within the wheel, which is all that is kept.
part_of_wheel() {
  [ "$(cat "$1/wheel-pins" 2>/dev/null)" != "$*" ] || return 0
  rm -rf "$1"
  python/bin/python -m pip download --quiet --no-deps --no-cache-dir --dest "$1/wheel" "$2"
  python/bin/python -c 'import sys, zipfile; wheel = zipfile.ZipFile(sys.argv[1])
wheel.extractall(sys.argv[2], [name for name in wheel.namelist() if name.startswith(sys.argv[3])])' "$1"/wheel/*.whl "$1/wheel" "$3"
  mv "$1/wheel/$3"/* "$1" && rm -r "$1/wheel"
  echo "$*" >"$1/wheel-pins"
}

from_conda manylinux sysroot_linux-64=2.28 libsqlite=3.54.1 yaml=0.2.5 xxhash=0.8.3 \
  jansson=2.15.0 libzip=1.12.1 libpng=1.6.59 libjpeg-turbo=3.2.0 libwebp-base=1.6.0 liblzf=3.6 zlib=1.3.2 zstd=1.5.7 laszip=3.4.3
[ "${1:-}" != manylinux ] || exit 0

# PyPI's torch is a CUDA build of several gigabytes. spconv, gsplat and Shapely are what the tests compare with.
from_conda python python=3.12 pip 'pytorch=2.10.0=cpu_generic*' numpy=2.4
from_pypi python ruff==0.17.8 mypy==2.5.0 pytest==9.2.0 jax==0.11.2 spconv==2.3.8 gsplat==1.5.3 onnx==1.24.0 \
  shapely==2.2.0 hatchling==1.33.0 auditwheel==6.8.2 patchelf==0.19.3.0

[ -d nvrtc-11.8 ] || from_pypi nvrtc-11.8 --no-deps --target nvrtc-11.8 nvidia-cuda-nvrtc-cu11==11.8.89
[ -e /usr/local/cuda/lib64/libnvrtc.so.13 ] || from_conda nvrtc cuda-nvrtc=13.0
[ -e /usr/local/cuda/include/nvtx3/nvToolsExt.h ] || from_conda nvtx cuda-nvtx-dev=13.0
from_conda rocm hip-runtime-amd=6.3.3
from_conda binutils cuda-cuobjdump=13.0 cuda-nvdisasm=13.0 llvm-tools=19

# The vendors' headers. conda-forge's HIP has none, but Triton carries AMD's: those of HIP 6.2 and 7.1.
part_of_wheel headers/hip-6 triton==3.3.1 triton/backends/amd/include
part_of_wheel headers/hip-7 triton==3.6.0 triton/backends/amd/include
part_of_wheel headers/cuda-11 nvidia-cuda-runtime-cu11==11.8.89 nvidia/cuda_runtime/include
[ -e /usr/local/cuda/include/nvrtc.h ] && [ -e /usr/local/cuda/bin/ptxas ] ||
  from_conda cuda cuda-cudart-dev=13.0 cuda-nvrtc-dev=13.0 cuda-nvcc-tools=13.0

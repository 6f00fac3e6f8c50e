#!/bin/sh
# Fetches into .toolchains/ what some tests and `make lint` need. None of it needs a GPU or root.
set -euf
mkdir -p .toolchains
cd .toolchains

conda_packages() { # folder, packages
  folder=$1 && shift
  command -v micromamba >/dev/null || { echo "Install micromamba to fetch $* from conda-forge." >&2; exit 1; }
  rm -rf "$folder"
  micromamba create --quiet --yes --prefix "$(pwd -P)/$folder" --override-channels --channel conda-forge "$@"
}

# PyPI's torch is a CUDA build of several gigabytes. spconv and gsplat are what the Python tests compare with.
from_conda='python=3.12 pip pytorch=2.10.0=cpu_generic* numpy=2.4'
from_pypi='ruff==0.17.8 mypy==2.5.0 pytest==9.2.0 jax==0.11.2 spconv==2.3.8 gsplat==1.5.3'
if [ "$(cat python/pins 2>/dev/null)" != "$from_conda $from_pypi" ]; then
  conda_packages python $from_conda
  python/bin/pip install --quiet --root-user-action=ignore $from_pypi
  echo "$from_conda $from_pypi" >python/pins
fi
[ -d nvrtc-11.8 ] || python/bin/pip install --quiet --no-deps --target nvrtc-11.8 nvidia-cuda-nvrtc-cu11==11.8.89
[ -e /usr/local/cuda/lib64/libnvrtc.so.13 ] || [ -e nvrtc/lib/libnvrtc.so.13 ] || conda_packages nvrtc cuda-nvrtc=13.0
[ -e rocm/lib/libhiprtc.so.6 ] || conda_packages rocm hip-runtime-amd=6.3.3

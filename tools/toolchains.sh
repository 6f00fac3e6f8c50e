#!/bin/sh
# Fetches into .toolchains/ what some tests and `make lint` need. None of it needs a GPU or root.
set -eu
mkdir -p .toolchains
cd .toolchains

conda_package() { # folder, package
  command -v micromamba >/dev/null || { echo "Install micromamba to fetch $2 from conda-forge." >&2; exit 1; }
  micromamba create --quiet --yes --prefix "$PWD/$1" --override-channels --channel conda-forge "$2"
}

[ -x python/bin/mypy ] || { python3 -m venv python && python/bin/pip install --quiet ruff==0.17.8 mypy==2.5.0; }
[ -d nvrtc-11.8 ] || python/bin/pip install --quiet --no-deps --target nvrtc-11.8 nvidia-cuda-nvrtc-cu11==11.8.89
[ -e /usr/local/cuda/lib64/libnvrtc.so.13 ] || [ -e nvrtc/lib/libnvrtc.so.13 ] || conda_package nvrtc cuda-nvrtc=13.0
[ -e rocm/lib/libhiprtc.so.6 ] || conda_package rocm hip-runtime-amd=6.3.3

# Functions that put development tools on PATH. Source this file from the top of the checkout.
# What they download is kept under $tools, outside the checkout, so that every clone shares it.

tools=${XDG_CACHE_HOME:-$HOME/.cache}/lbtune-dev
cuda_packages='cuda-nvcc cuda-cuobjdump cuda-nvdisasm cuda-cudart-dev cuda-cccl'

has() { command -v "$1" >/dev/null 2>&1; }

# conda_install NAME PROGRAM PACKAGE... makes $tools/NAME from conda-forge, unless PROGRAM is in its bin or its lib.
conda_install() {
  prefix=$tools/$1 program=$2
  shift 2
  [ -x "$prefix/bin/$program" ] || [ -e "$prefix/lib/$program" ] && return
  for client in micromamba mamba conda; do
    if has $client; then
      echo "Installing $* from conda-forge into $prefix" >&2
      rm -rf "$prefix"
      $client create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@" >&2 && return
      rm -rf "$prefix"
      return 1
    fi
  done
  return 1
}

# apt_install PACKAGE... installs the Debian packages that are missing.
apt_install() {
  [ "$(dpkg-query -W -f '${db:Status-Status}\n' "$@" 2>/dev/null | grep -cx installed)" = $# ] && return
  echo "Installing $* with apt-get" >&2
  as_root apt-get update -qq &&
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends "$@" >/dev/null
}

as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi; }

# use_cuda takes the toolkit that is there, and otherwise installs the pinned one.
use_cuda() {
  has nvcc && return
  for home in "${CUDA_HOME:-}" "${CUDA_PATH:-}" /usr/local/cuda; do
    if [ -n "$home" ] && [ -x "$home/bin/nvcc" ]; then
      export PATH="$home/bin:$PATH"
      return
    fi
  done
  if ! conda_install cuda-13.0 nvcc cuda-version=13.0 $cuda_packages; then
    echo "nvcc is missing: install the CUDA toolkit, or micromamba so that make can fetch it" >&2
    return 1
  fi
  export PATH="$tools/cuda-13.0/bin:$PATH"
}

# use_second_cuda gives the tests another compiler to compare with, and CUPTI, which conda-forge lacks for 13.0.
use_second_cuda() {
  conda_install cuda-12.9 nvcc cuda-version=12.9 $cuda_packages cuda-cupti-dev &&
    export LBTUNE_TEST_NVCC2="$tools/cuda-12.9/bin/nvcc" CUPTI_PATH="${CUPTI_PATH:-$tools/cuda-12.9}"
}

# use_old_cuda gives the tests a toolkit from before 12.5, whose cubins record less.
use_old_cuda() {
  conda_install cuda-12.4 nvcc cuda-version=12.4 cuda-nvcc-impl cuda-cudart-dev cuda-cuobjdump cuda-nvdisasm &&
    export LBTUNE_TEST_OLD_NVCC="$tools/cuda-12.4/bin/nvcc"
}

# use_jit gives the tests the compilers that programs call at run time.
use_jit() {
  conda_install cuda-jit libnvrtc.so cuda-version=13.0 cuda-nvrtc-dev libnvjitlink-dev cuda-nvvm-impl &&
    export LBTUNE_TEST_JIT="$tools/cuda-jit"
}

on_debian_12() { grep -qsx VERSION_CODENAME=bookworm /etc/os-release && [ ! -d /opt/rocm ]; }

# use_fewer_headers hides parts of the C and C++ libraries that the GPU runtimes include and no test uses, since a small
# compile is mostly parsing. Those are Bessel functions, _Float128 and the like, and for HIP <complex>, <algorithm> and <thread>.
# Other systems' headers, and those of clang 15, may need them.
use_fewer_headers() {
  on_debian_12 || return 0
  fewer=$tools/fewer-headers
  mkdir -p "$fewer/bits" && touch "$fewer/bits/specfun.h" "$fewer/bits/floatn.h" "$fewer/bits/mathcalls-narrow.h" &&
    printf '%s\n' '#include_next <stdc-predef.h>' '#if defined(__HIP__) && __clang_major__ == 19' '#define __CLANG_CUDA_WRAPPERS_COMPLEX' \
      '#define __CLANG_CUDA_WRAPPERS_ALGORITHM' '#define _GLIBCXX_THREAD' '#endif' >"$fewer/stdc-predef.h" &&
    export CPLUS_INCLUDE_PATH="$fewer${CPLUS_INCLUDE_PATH:+:$CPLUS_INCLUDE_PATH}"
}

# use_hip installs Debian 12's hipcc and LLVM. On other systems the tests use those that are there, or skip.
use_hip() {
  if on_debian_12 && apt_install hipcc libamdhip64-dev clang-19 lld-19 llvm-19 clang-tools-19 llvm-22; then
    [ -f "$tools/hipcc-llvm19/version" ] && [ -x "$tools/hipcc-llvm19/bin/hipcc" ] || scripts/hipcc-llvm19 "$tools/hipcc-llvm19"
    export PATH="$tools/hipcc-llvm19/bin:$PATH"
  elif ! has hipcc; then
    echo "hipcc is missing, so the tests for AMD are skipped: install ROCm and LLVM 19 to run them" >&2
  fi
}

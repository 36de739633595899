#!/usr/bin/env bash
# Builds a share of the 8-bit sweep for each dot-product instruction. It runs Arm's under qemu-user, and x86's where the
# processor has them. It needs Catch2 2.
#   tests/convolution/dot_products.sh FOLDER
set -euo pipefail
tests=$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[0]}")/.." && pwd)
mkdir -p -- "${1:?usage: dot_products.sh FOLDER}"
cd -- "$1"

# build COMPILER [FLAG...]
build() {
  "$@" -std=c++20 -O2 -Wall -Wextra -Werror -Wno-psabi "-I$tests" "-I$tests/../include" -DKILN_CATCH2_MAJOR=2 \
    -DKILN_TEST_SHARE_COUNT=7 -DKILN_TEST_SHARE_INDEX=0 -c "$tests/convolution/quantized_sweep_test.cpp" -o sweep.o
}

build aarch64-linux-gnu-g++ -march=armv8.2-a+dotprod
aarch64-linux-gnu-objdump -d sweep.o | grep -w sdot >/dev/null
printf '#define CATCH_CONFIG_MAIN\n#include <catch2/catch.hpp>\n' >main.cpp
aarch64-linux-gnu-g++ -std=c++20 main.cpp sweep.o -o sweep
qemu-aarch64 -L /usr/aarch64-linux-gnu ./sweep

for case in "avx_vnni -march=x86-64-v3 -mavxvnni" "avx512_vnni -march=x86-64-v4 -mavx512vnni"; do
  read -r feature level extension <<<"$case"
  build g++ "$level" "$extension"
  objdump -d sweep.o | grep -w vpdpbusd >/dev/null
  if grep -qw "$feature" /proc/cpuinfo; then
    g++ sweep.o -lCatch2WithMain -o sweep
    ./sweep
  else
    echo "This CPU lacks $feature: its kernels are compiled, but not run."
  fi
done

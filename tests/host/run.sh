#!/usr/bin/env bash
# This folder's tests with any compiler, without CMake or Catch2. MinGW's programs run under Wine.
#   tests/host/run.sh FOLDER COMPILER [flags, which must find xsimd]
set -euo pipefail
here=$(cd -- "$(dirname -- "${BASH_SOURCE[0]}")" && pwd)
mkdir -p -- "$1"
cd -- "$1"
compiler=$2
shift 2

flags=(-std=c++20 -O2 -Wall -Wextra -Wpedantic -Werror -pthread "-I$here/../../include")
launcher=()
if [[ $("$compiler" -dumpmachine) == *mingw* ]]; then
  flags+=(-static)
  launcher=(env "WINEPREFIX=$PWD/wine" WINEDEBUG=-all LC_ALL=C.UTF-8 wine)
fi

python3 "$here/check.py" "$compiler" "$@"
if grep -qw avx2 /proc/cpuinfo; then flags+=(-mavx2 -mfma -mf16c); fi
"$compiler" "${flags[@]}" "$@" -ffast-math -c "$here/operators.cpp" -o fast_math.o
"$compiler" "${flags[@]}" "$@" "$here/operators.cpp" "$here/modes.cpp" fast_math.o -o modes.exe
"$compiler" "${flags[@]}" "$@" -O0 -DKILN_NO_SIMD "$here/system.cpp" -o system.exe
"${launcher[@]}" ./modes.exe
"${launcher[@]}" ./system.exe

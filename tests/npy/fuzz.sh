#!/usr/bin/env bash
# Fuzzes load_npy under ASan and UBSan, from a fixed seed. It needs Clang and its libFuzzer.
#   tests/npy/fuzz.sh FOLDER [libFuzzer options]
set -euo pipefail
here=$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[0]}")" && pwd)
mkdir -p -- "${1:?usage: fuzz.sh FOLDER [libFuzzer options]}"
cd -- "$1"
shift

corpus=$(mktemp -d corpus.XXXXXX)
trap 'rm -rf "$corpus"' EXIT
for descr in '<f4' '>f2' '<f8' '|i1' '|O'; do
  header="{'descr': '$descr', 'fortran_order': False, 'shape': (1, 2, 3), }"
  printf '%s' "${header/False/True}" >"$corpus/header-${descr:1}"
  printf '\223NUMPY\3\0\120\0\0\0%-80s%048d' "$header" 0 >"$corpus/file-${descr:1}"
done

"${CLANGXX:-clang++}" -std=c++20 -O1 -gline-tables-only -DKILN_NO_SIMD -fsanitize=fuzzer,address,undefined \
  -fno-sanitize-recover=all "-I$here/../../include" "$here/fuzz.cpp" -o fuzz_npy
./fuzz_npy -seed=1 -runs=100000 -max_len=512 -verbosity=0 -print_final_stats=1 "$@" "$corpus"

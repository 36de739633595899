#!/usr/bin/env bash
# Runs the 8-bit kernels, and the firmware example, on an emulated core.
#   tests/boards/run.sh FOLDER m3|m4|m55
# CASES="FIRST LAST" chooses the layers, of which all but the first few are random. CXXFLAGS adds options.
set -euo pipefail
here=$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[0]}")" && pwd)
# shellcheck source=examples/firmware/boards.sh
source "$here/../../examples/firmware/boards.sh"

(($# == 2)) || fail "usage: run.sh FOLDER m3|m4|m55"
choose_core "$2"
build=$1/boards-$2
mkdir -p -- "$build"
read -r first last <<<"${CASES:-0 9}"
read -ra options <<<"-Werror ${CXXFLAGS:-}"

# refuse_symbols PROGRAM PATTERN WHAT
refuse_symbols() {
  arm-none-eabi-nm --demangle "$1" >"$build/symbols.txt"
  if grep -E "$2" "$build/symbols.txt"; then fail "$1 links $3"; fi
}
heap='malloc|sbrk|operator new|__cxa_(throw|allocate)'

tests=(layers operators)
[[ $2 != m55 ]] || tests+=(floats)
for test in "${tests[@]}"; do
  build_for_board "$build/$test.elf" "$here/$test.cc" "-I$here/.." "-DFIRST_CASE=$first" "-DLAST_CASE=$last" \
    -DKILN_TEST_SHARE_INDEX=0 -DKILN_TEST_SHARE_COUNT=1 "${options[@]}"
  run_on_board "$build/$test.elf" || fail "$test.cc failed on $2"
done

KILN_BUILD_DIR=$1 CXXFLAGS=${options[*]} "$firmware/run.sh" "$2"
refuse_symbols "$1/firmware-$2/firmware.elf" "$heap" "the heap"
# Without a floating-point unit, any such arithmetic is a call.
refuse_symbols "$1/firmware-$2/firmware.elf" '__aeabi_([fd]|u?[il]2[fd])' "floating point"

# A stream that rescales in float, a batch norm and a gradient, built for size. The host must give the same bits.
if [[ $2 != m3 ]]; then
  mixed=("$here/mixed/model.cpp" "$here/mixed/program.cpp")
  build_for_board "$build/mixed.elf" "${mixed[@]}" -Os "${options[@]}"
  "${CXX:-c++}" -std=c++20 -DKILN_NO_SIMD "-I$here/../../include" "${mixed[@]}" "$here/mixed/host.cpp" -o "$build/mixed"
  run_on_board "$build/mixed.elf" >"$build/mixed.txt" || fail "mixed/ failed on $2, or took 2 KiB of stack"
  "$build/mixed" | cmp - "$build/mixed.txt" || fail "mixed/ gives other results on $2 than on the host"
  refuse_symbols "$build/mixed.elf" "$heap" "the heap"
  (($(section_bytes "$build/mixed.elf" text) < 32 * 1024)) || fail "mixed/ has 32 KiB of code"
fi
echo "All passed on $2."

#!/usr/bin/env bash
# Exports an int8 network, builds a firmware around it, runs that on an emulated board, and prints what it costs.
#   examples/firmware/run.sh [m3|m4|m55 [MODEL.tflite INPUTS [EXPECTED]]]
# INPUTS holds the bytes of one input tensor after another, and EXPECTED those of the outputs. By default the network
# tells a circle, a square, a triangle and a cross apart. CXXFLAGS adds options, and KILN_BUILD_DIR moves the build.
set -euo pipefail
# shellcheck source=examples/firmware/boards.sh
source "$(dirname -- "${BASH_SOURCE[0]}")/boards.sh"

core=${1:-m4}
choose_core "$core"
(($# > 1)) || set -- "$core" "$firmware/shapes.tflite" "$firmware/drawings.bin" "$firmware/scores.bin"
(($# == 3 || $# == 4)) || fail "usage: run.sh [m3|m4|m55 [MODEL.tflite INPUTS [EXPECTED]]]"
for file in "${@:2}"; do [[ -f $file ]] || fail "$file is not a file"; done
build=${KILN_BUILD_DIR:-$firmware/../../build}/firmware-$core
program=$build/firmware.elf
read -ra options <<<"${CXXFLAGS:-}"
mkdir -p -- "$build"

"$firmware/../../scripts/export" --network --weights inline -o "$build" -- "$2" >/dev/null
build_for_board "$program" "$firmware/main.cc" "-I$build" "${options[@]}"
cat -- "$3" >"$build/inputs.bin"
(cd -- "$build" && run_on_board firmware.elf) || fail "the firmware failed"

echo "Flash        $(section_bytes "$program" text) bytes of code, $(section_bytes "$program" 'rodata|data') of constants"
echo "RAM          $(section_bytes "$program" 'data|bss') bytes, besides the stack"
if (($# == 4)); then
  cmp -s -- "$build/outputs.bin" "$4" || fail "$build/outputs.bin differs from $4"
  echo "Every output is as expected."
fi

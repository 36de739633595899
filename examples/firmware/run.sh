#!/usr/bin/env bash
# Builds the firmware, runs it on an emulated Cortex-M4, and checks its results against the host's, and its sizes.
#   examples/firmware/run.sh [FOLDER [compiler options]]
# It needs Debian's gcc-arm-none-eabi, libstdc++-arm-none-eabi-newlib and qemu-system-arm. HOST_PROGRAM may name a
# firmware_on_host that is already built.
set -euo pipefail
here=$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[0]}")" && pwd)
build=${1:-$here/../../build/firmware}
(($# == 0)) || shift
mkdir -p -- "$build"

fail() {
  echo "run.sh: $*" >&2
  exit 1
}
for tool in arm-none-eabi-g++ qemu-system-arm; do command -v "$tool" >/dev/null || fail "$tool is missing"; done

common=(-std=c++20 -Wall -Wextra -Wpedantic -DKILN_NO_HEAP -fno-exceptions -fno-rtti "-I$here/../../include"
  "$here/model.cpp" "$here/program.cpp")
arm-none-eabi-g++ -mcpu=cortex-m4 -mthumb -mfloat-abi=hard -Os -Wno-psabi -ffunction-sections -fdata-sections \
  "${common[@]}" "$here/board.cc" --specs=nano.specs -nostartfiles -T "$here/board.ld" -Wl,--gc-sections "$@" \
  -o "$build/firmware.elf"
if [[ -z ${HOST_PROGRAM:-} ]]; then
  HOST_PROGRAM=$build/firmware_on_host
  "${CXX:-c++}" -DKILN_NO_SIMD "${common[@]}" "$here/host.cpp" -o "$HOST_PROGRAM"
fi

"$HOST_PROGRAM" >"$build/host.txt"
timeout 60 qemu-system-arm -machine mps2-an386 -display none -monitor none -serial none -chardev stdio,id=out \
  -semihosting-config enable=on,target=native,chardev=out -kernel "$build/firmware.elf" </dev/null >"$build/board.txt" ||
  fail "the firmware failed: $(tail -n 2 "$build/board.txt" | cut -c -100)"
grep -v '^stack ' "$build/board.txt" | cmp -s - "$build/host.txt" || fail "the results differ: see $build/*.txt"
echo "All $(awk '{ n += NF - 1 } END { print n }' "$build/host.txt") results equal the host's."

arm-none-eabi-nm --demangle --print-size --radix=d "$build/firmware.elf" >"$build/symbols.txt"
if grep -E 'malloc|sbrk|operator new|__cxa_(throw|allocate)' "$build/symbols.txt"; then fail "it links the heap"; fi
echo "It links no malloc."

# symbol TYPE NAME gives the size of an object of the model, if it lies in that type of memory.
symbol() { awk -v type="$1" -v name="::$2\$" '$3 == type && $0 ~ name { print $2 + 0 }' "$build/symbols.txt"; }
section() { arm-none-eabi-size -A "$build/firmware.elf" | awk -v name="$1" '$1 == name { print $2 }'; }
within() {
  printf '%-32s %6s bytes, at most %5d\n' "$@"
  ((${2:-0} > 0 && ${2:-0} <= $3)) || fail "$1: out of bounds"
}
within "Code, with start-up and libc" "$(section .text)" $((32 * 1024 - 1))
within "Stack, with the program's" "$(sed -n 's/^stack //p' "$build/board.txt")" $((2 * 1024 - 1))
within "Scratch" "$(symbol b scratch)" $((4 * 1024 - 1))
within "Packed weights, read-only" "$(symbol r packed_weights)" $((16 * 8 * 8 * 5 / 4 + 8 * 8))
printf '%-32s %6s bytes\n' "The stream object" "$(symbol b stream)"

#!/usr/bin/env bash
# Runs the example on emulated old processors, at -O0 and -O2, with the AVX-512 unit first on the link line. Also checks
# what units that use the rest of kiln have in common.
#   run.sh COMPILER [FLAG...]
set -euo pipefail
example=$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[0]}")/.." && pwd)
(($#)) || {
  echo "usage: $0 COMPILER [FLAG...]" >&2
  exit 2
}
cxx=("$@" -std=c++20 -Wall -Wextra -Wpedantic -Werror "-I$example/../../include")
avx2=(-mavx2 -mfma -mf16c)
avx512=("${avx2[@]}" -mavx512f -mavx512cd -mavx512vl -mavx512bw -mavx512dq)
check=$example/check_units.py
work=$(mktemp -d)
trap 'rm -rf -- "$work"' EXIT
ulimit -c 0

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

# Opteron_G1 has nothing past SSE2, SandyBridge has AVX without AVX2, and Haswell has AVX2 without AVX-512.
on() { qemu-x86_64 -cpu "$1,check=off" "$work/program"; }

for level in -O0 -O2; do
  "${cxx[@]}" $level -c "$example/kernel.cpp" -DKERNEL=avx512 "${avx512[@]}" -o "$work/avx512.o"
  "${cxx[@]}" $level -c "$example/kernel.cpp" -DKERNEL=avx2 "${avx2[@]}" -o "$work/avx2.o"
  "${cxx[@]}" $level -c "$example/kernel.cpp" -DKERNEL=sse2 -o "$work/sse2.o"
  "${cxx[@]}" $level -c "$example/main.cpp" -o "$work/main.o"
  "$check" "$work"/{avx512,avx2,sse2,main}.o
  "${cxx[@]}" "$work"/{avx512,avx2,sse2,main}.o -o "$work/program"
  for case in Opteron_G1:sse2 SandyBridge:sse2 Haswell:avx2; do
    output=$(on "${case%:*}") || fail "$level on ${case%:*}"
    [[ $output == "${case#*:}: the result is right" ]] || fail "$level on ${case%:*}: $output"
    echo "$1 $level on ${case%:*}: $output"
  done
done

# A program with the fault, to show that the check and the emulator both catch it, and that objcopy cures it.
cat >"$work/faulty.cpp" <<'END'
static float product(float a, float b) { return a * b; }
inline int square() { return static_cast<int>(product(2, 2)); }
inline int shared() { return square(); }
#if defined(__AVX2__)
extern "C" int entry() { return shared(); }
#else
int main() { return shared() - 4; }
#endif
END
"${cxx[@]}" -O0 -c "$work/faulty.cpp" "${avx512[@]}" -o "$work/avx512.o"
"${cxx[@]}" -O0 -c "$work/faulty.cpp" -o "$work/main.o"
"${cxx[@]}" "$work"/{avx512,main}.o -o "$work/program"
if "$check" "$work"/{avx512,main}.o 2>"$work/log" || ! grep -q 'square()' "$work/log"; then fail "the check missed a fault"; fi
if (on Opteron_G1) 2>/dev/null; then fail "the emulator ran an instruction that its processor lacks"; fi
objcopy --remove-section=.group --keep-global-symbol=entry "$work/avx512.o"
"${cxx[@]}" "$work"/{avx512,main}.o -o "$work/program"
"$check" "$work"/{avx512,main}.o >/dev/null
on Opteron_G1

echo 'int rank(); static const float at_start = rank() * 0.5F;' >"$work/faulty.cpp"
"${cxx[@]}" -O0 -Wno-unused -c "$work/faulty.cpp" "${avx2[@]}" -o "$work/avx2.o"
if "$check" "$work/avx2.o" 2>"$work/log" || ! grep -q 'start-up' "$work/log"; then fail "the check missed an initializer"; fi

"${cxx[@]}" -O0 -c "$example/test/interface.cpp" -DKERNEL=avx512 -march=x86-64-v4 -o "$work/avx512.o"
"${cxx[@]}" -O0 -c "$example/test/interface.cpp" -DKERNEL=sse2 -o "$work/sse2.o"
"$check" "$work"/{avx512,sse2}.o

# shellcheck shell=bash
# Building for an emulated Cortex-M, and running there. Source it.
# It needs Debian's gcc-arm-none-eabi, libstdc++-arm-none-eabi-newlib and qemu-system-arm.

firmware=$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[0]}")" && pwd)

fail() {
  echo "${0##*/}: $*" >&2
  exit 1
}
for tool in arm-none-eabi-g++ qemu-system-arm; do command -v "$tool" >/dev/null || fail "$tool is missing"; done

choose_core() {
  case $1 in
    m3) machine=mps2-an385 cpu=(-mcpu=cortex-m3 -mfloat-abi=soft) ;;
    m4) machine=mps2-an386 cpu=(-mcpu=cortex-m4 -mfloat-abi=hard) ;;
    m55) machine=mps3-an547 cpu=(-mcpu=cortex-m55 -mfloat-abi=hard) ;;
    *) fail "the core must be m3, m4 or m55" ;;
  esac
}

# build_for_board PROGRAM SOURCES_AND_OPTIONS...
build_for_board() {
  arm-none-eabi-g++ -std=c++20 -mthumb "${cpu[@]}" -O2 -Wall -Wextra -Wpedantic -Wno-psabi -DKILN_NO_HEAP \
    -fno-exceptions -fno-rtti -ffunction-sections -fdata-sections "-I$firmware" "-I$firmware/../../include" \
    --specs=nano.specs -nostartfiles -T "$firmware/board.ld" -Wl,--gc-sections "$firmware/board.cc" -o "$@"
}

# run_on_board PROGRAM. Its files are in the current folder.
run_on_board() {
  timeout 600 qemu-system-arm -machine "$machine" -icount shift=0 -display none -monitor none -serial none \
    -chardev stdio,id=out -semihosting-config enable=on,target=native,chardev=out -kernel "$1" </dev/null
}

# section_bytes PROGRAM PATTERN adds up the sections whose names match.
section_bytes() { arm-none-eabi-size -A "$1" | awk -v name="^[.]($2)\$" '$1 ~ name { n += $2 } END { print n + 0 }'; }

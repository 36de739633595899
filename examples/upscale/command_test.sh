#!/usr/bin/env bash
# Runs the program given as $1 as a user would: awkward paths work, and each failure is one line and leaves no file.
set -euo pipefail
upscale=$1
work=$(mktemp -d)
trap 'rm -rf -- "$work"' EXIT
cd "$work"

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

snapshot() { find . -type f -exec cksum {} + | sort; }

# refuses TEXT ARGUMENT...
refuses() {
  local expected=$1 before message
  shift
  before=$(snapshot)
  if message=$("$upscale" "$@" 2>&1 >/dev/null); then fail "accepted: $*"; fi
  [[ $message == "upscale: "*"$expected"* && $message != *$'\n'* ]] || fail "'$*' gave: $message"
  [[ $(snapshot) == "$before" ]] || fail "'$*' changed a file"
}

# The start of a grey PNG, with width and height given as octal escapes.
png_header() { printf '\211PNG\r\n\032\n\0\0\0\rIHDR%b%b\010\0\0\0\0\0\0\0\0\0\0\0\0IDAT' "$1" "$2"; }

[[ $("$upscale") == *"640 x 400 to 1280 x 800"*"Instruction set: "* && -s upscaled.png ]] || fail "the default scene"
mkdir 'a folder'
cp upscaled.png './-a picture.png'
[[ $("$upscale" '-a picture.png' 'a folder/-out.png') == *"2560 x 1600"* && -s 'a folder/-out.png' ]] || fail "odd paths"

: >empty.png
echo "no picture" >text.png
head -c 2000 upscaled.png >cut.png
png_header '\0\0\047\020' '\0\0\047\020' >large.png
png_header '\0\040\0\0' '\0\0\0\001' >long.png
png_header '\0177\0377\0377\0377' '\0177\0377\0377\0377' >absurd.png

refuses "No such file" missing.png
refuses "No such file" $'two\nlines.png'
refuses "No such file" -- --help
refuses "not a plain file" 'a folder'
refuses "not a PNG or JPEG" empty.png
refuses "not a PNG or JPEG" text.png
refuses "damaged" cut.png
refuses "10000 x 10000 is over the limit" large.png
refuses "2097152 x 1 is over the limit" long.png
refuses "50 million pixels" absurd.png
refuses "is the input" upscaled.png
refuses "no such folder" upscaled.png missing/out.png
refuses "not a plain file" upscaled.png 'a folder'
refuses "usage" a b c

# A write that fails part-way, as on a full disk, keeps the earlier output.
(
  trap '' XFSZ
  ulimit -f 8
  refuses "cannot write"
)

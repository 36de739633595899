#!/usr/bin/env bash
# Runs the example as a user would.
#   command_test.sh AUTOENCODER AUTOENCODER_DOUBLE [MPIRUN -n]
# pytorch_losses.csv is what `compare_with_pytorch.py --save` gives on the generated scene.
set -euo pipefail
single=$1
double=$2
mpirun=("${@:3}")
pytorch=$(cd -- "$(dirname -- "${BASH_SOURCE[0]}")" && pwd)/pytorch_losses.csv
work=$(mktemp -d)
trap 'rm -rf -- "$work"' EXIT
cd "$work"

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

# trains_as_pytorch COMMAND...
trains_as_pytorch() {
  rm -rf losses
  "$@" --steps 80 --batch 5 --output losses >/dev/null
  paste -d , "$pytorch" losses/loss.csv |
    awk -F , 'NR > 1 && $4 ~ /^[0-9]/ && ($4 / $2 - 1) ^ 2 <= 1e-16 { good++ } END { exit good != 80 }' ||
    fail "the losses of '$*' are not PyTorch's"
}

# refuses TEXT COMMAND...
refuses() {
  local message
  if message=$("${@:2}" 2>&1 >/dev/null); then fail "accepted: ${*:2}"; fi
  [[ $message == *"autoencoder: "*"$1"* ]] || fail "'${*:2}' gave: $message"
}

trains_as_pytorch "$double" --threads 2
if ((${#mpirun[@]})); then
  trains_as_pytorch "${mpirun[@]}" 2 "$double"
  trains_as_pytorch "${mpirun[@]}" 3 "$double"

  # With a batch of 1, the second rank has nothing.
  "$double" --steps 8 --batch 1 --output alone >/dev/null
  "${mpirun[@]}" 2 "$double" --steps 8 --batch 1 --output idle >/dev/null
  cmp alone/after.png idle/after.png || fail "an idle rank changed the result"
  refuses "cannot make the folder" "${mpirun[@]}" 2 "$single" --output alone/loss.csv/below
fi

"$single" --steps 200 --batch 4 --output 'a folder' losses/original.png >log
awk '$1 == "before.png" { before = $2 } $1 == "after.png" { after = $2 } END { exit !(after > before + 10) }' log ||
  fail "it did not learn: $(<log)"
for name in {original,before,after,bilinear}.png loss.{csv,svg}; do [[ -s "a folder/$name" ]] || fail "no $name"; done

refuses "No such file" "$single" missing.png
refuses "would be overwritten" "$single" --output losses losses/after.png
refuses "--steps takes a number" "$single" --steps 0
refuses "--batch takes a number" "$single" --batch 2x
refuses "--threads needs a value" "$single" --threads
refuses "usage" "$single" --colour
[[ ! -e autoencoder_output ]] || fail "a refused run made its folder"

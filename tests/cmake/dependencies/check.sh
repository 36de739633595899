#!/usr/bin/env bash
# Takes each route to a dependency, against a mock mirror, micromamba and apt-get. $1 is CMake, and $2 its generator.
set -euo pipefail
cmake=$1
generator=$2
project=$(cd -- "$(dirname -- "$0")" && pwd)
work=$(mktemp -d)
trap 'rm -rf -- "$work"' EXIT
cd "$work"
mkdir bin system

mock() {
  { echo '#!/usr/bin/env bash' && cat; } >"bin/$1"
  chmod +x "bin/$1"
}

# expect STATUS TEXT NAME [CMake options]
expect() {
  local wanted=$1 text=$2 name=$3 status=0 log
  shift 3
  rm -rf build
  log=$(PATH=$work/bin:$PATH "$cmake" -S "$project" -B build -G "$generator" "-DNAME=$name" \
    "-DKILN_DEPENDENCY_SOURCES=installed;conda;upstream;system" "-DKILN_UPSTREAM_MIRROR=file://$work/mirror" \
    "-DKILN_MICROMAMBA=$work/bin/micromamba" "-DCMAKE_FIND_ROOT_PATH=$work/system" \
    -DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY -DCMAKE_FIND_ROOT_PATH_MODE_PACKAGE=ONLY "$@" 2>&1) || status=$?
  if [[ $status != "$wanted" || $log != *"$text"* ]]; then
    printf 'FAILED: wanted status %s and "%s", but got %s and:\n%s\n' "$wanted" "$text" "$status" "$log" >&2
    exit 1
  fi
}

# publish PATTERN: puts a small archive where the pinned one that matches would be.
publish() {
  archive=$work/mirror/$(grep -o "$1[^)]*" "$project/../../../cmake/dependencies.cmake")
  mkdir -p "${archive%/*}" release
  touch release/stb_image_write.h
  tar -czf "$archive" release
}

mock micromamba <<<'exit 1'
mock id <<<'echo 1000'
mock apt-get <<END
[[ \$* != install*libstb-dev ]] || { mkdir -p "$work/system/usr/include/stb" && touch "\$_/stb_image_write.h"; }
END

expect 1 "sudo apt-get install -y --no-install-recommends libstb-dev" stb
[[ ! -e system/usr ]]
expect 1 "not 'attic'" stb -DKILN_DEPENDENCY_SOURCES=attic

mock id <<<'echo 0'
expect 0 "using stb (system)" stb
publish nothings/stb/
expect 0 "using stb (installed)" stb
rm -r system/usr
expect 0 "its SHA-256 is not the pinned one" stb
echo "not found" >"$archive"
expect 0 "it is not an archive" stb "-DARCHIVE=$archive"

publish xtensor-stack/xsimd/
expect 1 "its SHA-256 is not the pinned one" xsimd
expect 0 "downloading" xsimd "-DARCHIVE=$archive"
[[ -f build/dependencies/unpacked/stb_image_write.h ]]

mock micromamba <<'END'
while [[ $1 != --prefix ]]; do shift; done
mkdir -p "$2/share/cmake/xsimd" && cd "$_"
echo 'add_library(xsimd INTERFACE IMPORTED)' >xsimdConfig.cmake
printf 'set(PACKAGE_VERSION 14.0)\nset(PACKAGE_VERSION_COMPATIBLE TRUE)\n' >xsimdConfigVersion.cmake
END
expect 0 "using xsimd 14.0 (conda)" xsimd

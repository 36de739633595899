# shellcheck shell=bash
# Shared by the scripts in this folder, which source it.

root=$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[0]}")/.." && pwd)
cores=$(getconf _NPROCESSORS_ONLN 2>/dev/null || echo 1)
export CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$cores}

fail() {
  echo "${0##*/}: $*" >&2
  exit 1
}

# Sets $build to KILN_BUILD_DIR, or else to build/NAME.
choose_build_dir() {
  build=${KILN_BUILD_DIR:-$root/build/$1}
  [[ $build == /* ]] || build=$PWD/$build
}

# Configures $build, with any CMake options given. Only root installs system packages: anyone else is shown the line.
configure() {
  command -v cmake >/dev/null || fail "CMake 3.21 or later is needed"
  local first=()
  if [[ ! -f $build/CMakeCache.txt ]]; then
    first=("-DKILN_DEPENDENCY_SOURCES=installed;conda;upstream;system")
    [[ -n ${KILN_BUILD_DIR:-} ]] || first+=("-DKILN_DEPENDENCY_DIR=$root/build/dependencies")
    if [[ -z ${CMAKE_GENERATOR:-} && " $*" != *" -G"* ]] && command -v ninja >/dev/null; then
      first+=(-GNinja)
    fi
  fi
  cmake -S "$root" -B "$build" ${first[@]+"${first[@]}"} "$@" >&2
}

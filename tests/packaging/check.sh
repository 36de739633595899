#!/usr/bin/env bash
# Builds and runs a deconvolution outside the checkout, by one of the routes in docs/building.md.
#   check.sh archive|bundle|git CMAKE VERSION XSIMD_HEADERS
set -euo pipefail
route=$1 cmake=$2 version=$3 xsimd_headers=$4
root=$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[0]}")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

# Copies, so that nothing can reach back into the checkout.
mkdir source
cp -R "$root/CMakeLists.txt" "$root/cmake" "$root/include" source
cp -R "$root/tests/packaging/user" user
cp "$root"/tests/cmake/consumer/*.cpp user

# The xsimd of this build, as an installed package and as a fetched release. Nothing is downloaded.
mkdir -p xsimd/{include,share/cmake/xsimd,share/pkgconfig}
cp -R "$xsimd_headers/xsimd" xsimd/include
echo "licence" >xsimd/LICENSE
printf 'add_library(xsimd INTERFACE IMPORTED)\ntarget_include_directories(xsimd INTERFACE "%s")\n' \
  "$work/xsimd/include" >xsimd/share/cmake/xsimd/xsimdConfig.cmake
printf 'set(PACKAGE_VERSION 14.0)\nset(PACKAGE_VERSION_COMPATIBLE TRUE)\n' >xsimd/share/cmake/xsimd/xsimdConfigVersion.cmake
printf 'Name: xsimd\nDescription:\nVersion: 14.0\nCflags: -I%s\n' "$work/xsimd/include" >xsimd/share/pkgconfig/xsimd.pc
installed=("-Dxsimd_DIR=$work/xsimd/share/cmake/xsimd" -DKILN_DEPENDENCY_SOURCES=installed)

need() { command -v "$1" >/dev/null || { echo "$1 is missing" && exit 77; }; }
configure_user() { "$cmake" -S user -B user-build "-DCMAKE_PREFIX_PATH=$work/kiln-$version" "$@"; }
run_user() { "$cmake" --build user-build && user-build/user; }

refuses() {
  local text=$1
  shift
  if configure_user "$@" >log 2>&1 || ! grep -q "$text" log; then
    cat log
    echo "expected the error: $text"
    exit 1
  fi
}

unpack_archive() {
  "$cmake" -S source -B build -DKILN_BUILD_TESTS=OFF -DKILN_BUILD_EXAMPLES=OFF "$@"
  "$cmake" --build build --target package
  tar xf "build/kiln-$version.tar.gz"
  rm -rf source build
  export PKG_CONFIG_LIBDIR=$work/kiln-$version/share/pkgconfig:$work/xsimd/share/pkgconfig
}

# Which xsimd the compiler finds, given pkg-config's flags.
pkg_config_finds() {
  local flags
  need pkg-config
  pkg-config --exact-version="$version" kiln
  read -ra flags < <(pkg-config --cflags kiln)
  "${CXX:-c++}" -std=c++20 "${flags[@]}" -M user/layer.cpp >headers
  grep -q "kiln-$version/.*/kiln/kiln.hpp" headers
  ! grep -q xsimd.hpp headers || grep -q "$1/xsimd/xsimd.hpp" headers
}

case $route in
  archive)
    unpack_archive "${installed[@]}"
    [[ ! -e kiln-$version/include/kiln-xsimd ]]
    refuses "requested version" -DWANTED=0.0
    refuses "requested version" -DWANTED=99
    refuses "kiln needs xsimd" "-DWANTED=$version" -DCMAKE_DISABLE_FIND_PACKAGE_xsimd=ON
    configure_user -DCMAKE_DISABLE_FIND_PACKAGE_xsimd=OFF "${installed[0]}"
    run_user
    pkg_config_finds "$work/xsimd/include"
    ;;
  bundle)
    release=$(sed -n 's|.*xsimd/archive/\(.*\)\.tar\.gz.*|\1|p' source/cmake/dependencies.cmake)
    mkdir -p build/dependencies
    mv xsimd "build/dependencies/xsimd-$release"
    unpack_archive -DKILN_DEPENDENCY_SOURCES=upstream -DKILN_UPSTREAM_MIRROR=file:///nowhere
    [[ -f kiln-$version/include/kiln-xsimd/LICENSE ]]
    configure_user -DCMAKE_DISABLE_FIND_PACKAGE_xsimd=ON -DCMAKE_EXPORT_COMPILE_COMMANDS=ON
    grep -q "$work/kiln-$version/include/kiln-xsimd" user-build/compile_commands.json
    run_user
    pkg_config_finds kiln-xsimd
    ;;
  git)
    need git
    export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1
    unset GIT_DIR GIT_INDEX_FILE GIT_WORK_TREE
    git -C source init --quiet
    git -C source add .
    git -C source -c user.name=test -c user.email=test@invalid commit --quiet --message release
    git -C source tag release
    configure_user "-DREPOSITORY=file://$work/source" "${installed[@]}"
    run_user
    "$cmake" --install user-build --prefix prefix
    [[ $(find prefix -type f) == prefix/bin/user ]] # kiln adds nothing to what its user installs.
    ;;
  *) exit 2 ;;
esac

# shellcheck shell=bash disable=SC2154
# Sourced after common.sh by the scripts that need Python packages.

# has_modules PYTHON REQUIREMENT...
has_modules() {
  "$1" -c '
import sys
del sys.path[0]
from importlib.metadata import version
from packaging.requirements import Requirement
sys.exit(not all(r.specifier.contains(version(r.name), True) for r in map(Requirement, sys.argv[1:])))' "${@:2}" 2>/dev/null
}

# Sets $python to python3 if it has the given packages, and otherwise to an environment in build/ that gets them.
choose_python() {
  python=python3
  "$python" -I -c 'import sys; sys.exit(sys.version_info < (3, 10))' 2>/dev/null || fail "Python 3.10 or later is needed"
  has_modules "$python" "$@" && return
  local folder=${KILN_PYTHON_DIR:-$root/build/python}
  python=$folder/bin/python
  has_modules "$python" "$@" && return
  echo "Installing $* into $folder" >&2
  { [[ -x $folder/bin/pip ]] || python3 -I -m venv "$folder"; } >&2 || fail "Python's venv module is needed, or: pip install $*"
  "$folder/bin/pip" install --quiet --disable-pip-version-check "$@" >&2 || fail "could not install $*"
}

"""Says where kiln's headers and CMake files are. A wheel has them in this folder, and a checkout at its top."""

from pathlib import Path

_HERE = Path(__file__).resolve().parent
IS_INSTALLED = (_HERE / "include").is_dir()
ROOT = _HERE if IS_INSTALLED else _HERE.parents[1]

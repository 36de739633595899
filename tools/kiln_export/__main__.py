"""The entry point. It checks the version of onnx before anything imports it."""

import re
import sys
from importlib import metadata

# Before 1.19, onnx misreads bfloat16 and the 8-bit floats.
_LEAST_VERSIONS = {"onnx": (1, 19), "onnxscript": (0, 7)}


def main() -> int:
    for package, least in _LEAST_VERSIONS.items():
        found = next((each.version for each in metadata.distributions(name=package)), "none")
        if tuple(map(int, re.findall("[0-9]+", found))) < least:
            wanted = f"{package}>={least[0]}.{least[1]}"
            print(f"export: {wanted} is needed, and Python has {found}: pip install '{wanted}'", file=sys.stderr)
            return 1
    from . import cli

    return cli.main()


if __name__ == "__main__":
    sys.exit(main())

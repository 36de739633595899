"""Times whole networks in kiln, ONNX Runtime, OpenVINO and ncnn, and prints tables. It needs Linux.

    pip install torch onnx onnxscript onnxruntime openvino ncnn pnnx
    python3 benchmarks/networks

CXX and CXXFLAGS choose the compiler, which must find xsimd.
"""

import argparse
import importlib
import json
import os
import shlex
import shutil
import statistics
import subprocess
import sys
from pathlib import Path

import numpy as np

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
SIDES = {"kiln": "kiln", "onnxruntime": "ONNX Runtime", "openvino": "OpenVINO", "ncnn": "ncnn"}
TOLERANCE = 1e-4

Figures = dict[str, float]


def write_models(names: list[str], build: Path) -> None:
    """Each network as ONNX and for ncnn, with an input and its output in double precision."""
    import torch

    pnnx = Path(str(importlib.import_module("pnnx").__file__)).with_name("pnnx")
    for name, make in importlib.import_module("models").NETWORKS.items():
        folder = build / name
        if (names and name not in names) or (folder / "y.npy").exists():
            continue
        print(f"Writing {name}", file=sys.stderr)
        folder.mkdir(parents=True, exist_ok=True)
        net, x = make()
        names_in_file = {"input_names": ["x"], "output_names": ["y"]}
        torch.onnx.export(net, (x,), folder / "net.onnx", external_data=False, verbose=False, **names_in_file)
        # OpenVINO cannot read the circular pad that the newer exporter writes.
        torch.onnx.export(net, (x,), folder / "older.onnx", dynamo=False, **names_in_file)
        subprocess.run([pnnx, "net.onnx", "fp16=0"], cwd=folder, capture_output=True, check=True)
        np.save(folder / "x.npy", x.numpy())
        np.save(folder / "y.npy", net.double()(x.double()).float().detach().numpy())


def compile_network(folder: Path) -> None:
    print(f"Compiling {folder.name}", file=sys.stderr)
    export = [sys.executable, "-m", "kiln_export", str(folder / "net.onnx"), "--network", "-o", str(folder)]
    subprocess.run(export, cwd=ROOT / "tools", stdout=subprocess.DEVNULL, check=True)
    source = shutil.copy(HERE / "kiln.cpp.in", folder / "kiln.cpp")
    flags = ["-std=c++20", "-O2", "-march=native", "-s", "-pthread", *shlex.split(os.environ.get("CXXFLAGS", ""))]
    subprocess.run(
        [os.environ.get("CXX", "c++"), *flags, f"-I{ROOT / 'include'}", source, "-o", folder / "kiln"], check=True
    )


def measure(side: str, folder: Path, threads: int, seconds: float) -> Figures | None:
    """There are no figures for a peer that fails, or whose output is wrong."""
    program = [folder / "kiln"] if side == "kiln" else [sys.executable, HERE / "peers.py", side]
    (folder / "result.npy").unlink(missing_ok=True)
    command = [*map(str, program), str(folder), str(threads), str(seconds)]
    output = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    expected = np.load(folder / "y.npy").reshape(-1)
    actual = np.load(folder / "result.npy").reshape(-1) if output else expected[:0]
    if actual.shape == expected.shape and np.abs(actual - expected).max() <= TOLERANCE * np.abs(expected).max():
        return dict(json.loads(output))
    if side == "kiln":
        sys.exit(f"kiln's output for {folder.name} is wrong")
    return None


def report(results: dict[str, dict[str, Figures | None]]) -> None:
    sides = list(next(iter(results.values())))
    print(f"| Network | {' | '.join(f'{SIDES[side]}, µs' for side in sides)} | Over the fastest |")
    print("|---|" + "--:|" * (len(sides) + 1))
    ratios = []
    for name, row in results.items():
        ours, *theirs = (each["seconds"] if each else np.inf for each in row.values())
        ratios.append(min(theirs, default=np.nan) / ours)
        cells = (f"{1e6 * each:,.0f}" if each < np.inf else "wrong" for each in (ours, *theirs))
        print(f"| `{name}` | {' | '.join(cells)} | {ratios[-1]:.2f} |")
    print(f"| Geometric mean |{' |' * len(sides)} {np.exp(np.mean(np.log(ratios))):.2f} |\n")

    print(f"| Median (least to most) | {' | '.join(SIDES[side] for side in sides)} |\n|---|" + "--:|" * len(sides))
    for key, title, unit in (
        ("start", "Start-up, ms", 1e-3),
        ("memory", "Peak memory, MB", 1e6),
        ("binary", "Code, MB", 1e6),
    ):
        columns = [[each[key] / unit for row in results.values() if (each := row[side])] or [np.nan] for side in sides]
        spans = (f"{statistics.median(each):.3g} ({min(each):.3g} to {max(each):.3g})" for each in columns)
        print(f"| {title} | {' | '.join(spans)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", help="of networks in models.py (default: all)")
    parser.add_argument("--build-dir", type=Path, default=ROOT / "build/networks")
    parser.add_argument("--only", choices=("build", "time"), help="do just this half")
    parser.add_argument("--peers", nargs="*", choices=list(SIDES)[1:], default=list(SIDES)[1:])
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=1, help="for each network on each side (default: 1)")
    given = parser.parse_args()
    build = given.build_dir.resolve()
    if given.only != "time" and not (given.names and all((build / name / "y.npy").exists() for name in given.names)):
        write_models(given.names, build)
    folders = [build / name for name in given.names] or sorted(each.parent for each in build.glob("*/y.npy"))
    if not folders or not all((folder / "y.npy").exists() for folder in folders):
        parser.error("a network is unknown, or is not built")
    for folder in folders if given.only != "time" else ():
        compile_network(folder)
    if given.only != "build":
        sides = ["kiln", *given.peers]
        report({each.name: {s: measure(s, each, given.threads, given.seconds) for s in sides} for each in folders})


if __name__ == "__main__":
    main()

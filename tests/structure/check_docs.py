"""Checks that docs/index.md has every public name, with a header and a page that have it, and that links resolve.

It needs clang++, and the headers of OpenMP and Open MPI.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
INCLUDE = ROOT / "include"
INDEX = ROOT / "docs" / "index.md"

# Enough of <mdspan> for kiln/mdspan.hpp to declare its names on a standard library that has none.
MDSPAN = """namespace std {
template <class, size_t...> struct extents;
template <class, class, class> struct mdspan;
struct layout_stride { template <class> struct mapping; };
}"""


def clang(headers, lines=(), *flags):
    """Parses the headers, and then the lines, which its messages number from 1."""
    mpi = subprocess.run(["mpicxx", "--showme:compile"], capture_output=True, text=True, check=True).stdout.split()
    source = "\n".join([*(f"#include <{header}>" for header in headers), '#line 1 "probe"', *lines])
    with tempfile.TemporaryDirectory() as stubs:
        Path(stubs, "mdspan").write_text(MDSPAN)
        command = ["clang++", "-std=c++20", "-fsyntax-only", "-ferror-limit=0", "-fno-spell-checking", "-fopenmp"]
        command += ["-fdelayed-template-parsing", "-w", "-DKILN_NO_SIMD", "-DOMPI_SKIP_MPICXX", "-D__cpp_lib_mdspan"]
        command += [f"-I{INCLUDE}", "-idirafter", stubs, *mpi, *flags, "-xc++", "-"]
        result = subprocess.run(command, input=source, capture_output=True, text=True, check=False)
    if re.search(r"^(?!probe:).*error:", result.stderr, re.MULTILINE):
        sys.exit(result.stderr)
    return result


def accepted(headers, names, statement="using kiln::{};"):
    """The names for which the statement compiles after the headers."""
    names = sorted(names)
    errors = clang(headers, [f"namespace probe{i} {{ {statement.format(name)} }}" for i, name in enumerate(names)])
    failed = {int(line) for line in re.findall(r"^probe:(\d+):\d+: error", errors.stderr, re.MULTILINE)}
    return {name for line, name in enumerate(names, 1) if line not in failed}


def public_names():
    """What the public headers declare in kiln and its namespaces, other than detail. Operators are left out."""
    headers = [path.relative_to(INCLUDE) for path in sorted(INCLUDE.glob("kiln/*.hpp"))]
    listing = clang(headers, (), "-Xclang", "-ast-list").stdout
    listed = set(re.findall(r"^kiln::(?!detail\b)([\w:]+)$", listing, re.MULTILINE))
    # The listing also has members, enumerators and parameters, so the compiler is asked about each entry.
    scopes = {name.rpartition("::")[0] for name in listed} - {""}
    namespaces = {""} | accepted(headers, scopes, "using namespace kiln::{};")
    return accepted(headers, {name for name in listed if name.rpartition("::")[0] in namespaces})


def macros_in(paths):
    return {name for path in paths for name in re.findall(r"\bKILN_(?!DETAIL_)\w+", path.read_text())}


def index_faults():
    names, by_header = [], {}
    for cell, header, page in re.findall(r"^\| (`.*?) \| (.*?) \| \[.*\]\(([^#)]+)", INDEX.read_text(), re.MULTILINE):
        path = INDEX.parent / page
        text = path.read_text() if path.is_file() else ""
        for name in re.findall(r"`(.*?)`", cell):
            names.append(name)
            if not re.search(rf"\b{name.rpartition('::')[2]}\b", text):
                yield f"{page} does not mention {name}"
            if not name.startswith("KILN_"):
                by_header.setdefault(header.strip("`<>"), set()).add(name)

    macros = macros_in(INCLUDE.rglob("*.hpp"))
    yield from (f"{name} is missing" for name in sorted((public_names() | macros) - set(names)))
    yield from (f"{name} is listed twice" for name in sorted(set(names)) if names.count(name) > 1)
    macros.add("KILN_MODEL_FOLDER")  # cmake/add_model.cmake puts this name together.
    yield from (f"there is no macro {name}" for name in names if name.startswith("KILN_") and name not in macros)
    for header, listed in by_header.items():
        if (INCLUDE / header).parent != INCLUDE / "kiln" or not (INCLUDE / header).is_file():
            yield f"<{header}> is not a public header"
        else:
            yield from (f"<{header}> does not declare {name}" for name in sorted(listed - accepted([header], listed)))


def prose(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    """Those that GitHub gives to the headings."""
    slugs = [
        re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
        for heading in re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    ]
    return {f"{slug}-{n}" if n else slug for slug in slugs for n in range(slugs.count(slug))}


def link_faults():
    for page in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]):
        for link in re.findall(r"\]\((?!\w+:)([^)\s]+)", re.sub(r"`[^`]*`", "", prose(page))):
            file, _, anchor = link.partition("#")
            target = page.parent / file if file else page
            if not target.exists() or (anchor and target.suffix == ".md" and anchor not in anchors(target)):
                yield f"{page.relative_to(ROOT)}: the link {link} leads nowhere"


if __name__ == "__main__":
    sys.exit("\n".join([*(f"docs/index.md: {fault}" for fault in index_faults()), *link_faults()]) or None)

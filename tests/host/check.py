"""The headers inside other people's programs: among their macros, and under their flags. It only compiles.

usage: check.py COMPILER [flags that find xsimd]
"""

import re
import subprocess
import sys
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
INCLUDE = HERE.parents[1] / "include"
COMPILER = sys.argv[1:]
# mpi.hpp and openmp.hpp include these, which may be missing.
STAND_INS = HERE / "stand_ins"
PUBLIC = sorted(f"kiln/{path.name}" for path in (INCLUDE / "kiln").glob("*.hpp"))
MACROS = sorted(set(re.sub(r"#.*", "", (HERE / "macros.txt").read_text()).split()))


def compile_text(text, *flags):
    command = [*COMPILER, "-std=gnu++20", f"-I{INCLUDE}", *flags, "-xc++", "-"]
    return subprocess.run(command, input=text, text=True, capture_output=True, check=False)


def preprocess(text, *flags):
    result = compile_text(text, "-E", "-P", "-D_OPENMP", "-idirafter", str(STAND_INS), *flags)
    assert result.returncode == 0, result.stderr
    return result.stdout


def target(flags):
    return preprocess("#include <kiln/core/config.hpp>\nKILN_DETAIL_TARGET", *flags.split()).split()[-1]


X86 = "__x86_64__" in preprocess("", "-dM")
WIDEST = ["-march=x86-64-v4"] if X86 else []


class Macros(unittest.TestCase):
    # With no standard header before them, libstdc++ would undefine min and max.
    defined = "#include <cstddef>\n" + "".join(
        f"#define {name}{'...)' * name.endswith('(')} FOREIGN_{name.rstrip('(')}\n" for name in MACROS
    )
    used = "".join(f"{name}{')' * name.endswith('(')}\n" for name in MACROS)

    def test_each_public_header_is_blind_to_them_and_leaves_them(self):
        for header, flags in [(name, ["-DKILN_NO_SIMD"]) for name in PUBLIC] + [("kiln/kiln.hpp", WIDEST)]:
            with self.subTest(header=header, flags=flags):
                included = f"#include <{header}>\n" * 2
                code, after = preprocess(f"{self.defined}{included}THE_END\n{self.used}", *flags).split("THE_END")
                self.assertEqual(set(re.findall(r"FOREIGN_\w+", code)), set())
                self.assertEqual(after.split(), [f"FOREIGN_{name.rstrip('(')}" for name in MACROS])

    def test_no_macro_of_a_standard_header_is_lost(self):
        guard = (INCLUDE / "kiln/core/push_macros.hpp").read_text()
        undefined = re.findall(r"#undef (\w+)", guard)
        self.assertEqual(undefined, re.findall(r" _\((\w+)\)", guard))
        sources = "".join(path.read_text() for path in INCLUDE.rglob("*.hpp"))
        others = sorted(set(re.findall(r"#include <(?!kiln/|arm_)(.*)>", sources)))
        text = "".join(f"#if __has_include(<{name}>)\n#include <{name}>\n#endif\n" for name in others)
        text += "".join(f"#ifdef {name}\nLEFT_DEFINED_{name}\n#endif\n" for name in undefined)
        self.assertEqual(re.findall(r"LEFT_DEFINED_\w+", preprocess(text, *WIDEST)), [])

    def test_operators_compile_among_real_headers_and_under_strict_warnings(self):
        real = ["array", "complex.h", "windows.h", "curses.h", "term.h", "X11/Xlib.h", "termios.h", "sys/param.h"]
        text = "".join(f"#if __has_include(<{name}>)\n#include <{name}>\n#endif\n" for name in real)
        text += "#define slots\n#define small char\n#define noinline __attribute__((noinline))\n"
        text += "#define max(a, b) ((a) > (b) ? (a) : (b))\n#define abs(x) ((x) > 0 ? (x) : -(x))\n"
        text += "int count, extent, p;\n"  # To be shadowed.
        text += "".join(f"#include <{name}>\n" for name in PUBLIC if name not in ("kiln/mpi.hpp", "kiln/openmp.hpp"))
        text += f'#include "{HERE / "operators.cpp"}"\n'
        strict = ["-Wall", "-Wextra", "-Wconversion", "-Wsign-conversion", "-Wshadow", "-Werror"]
        result = compile_text(text, "-fsyntax-only", *strict, *WIDEST)
        self.assertEqual(result.returncode, 0, result.stderr)


class Flags(unittest.TestCase):
    def test_warnings_come_back_after_the_include(self):
        text = "#include <kiln/thread_pool.hpp>\nint x;\nshort f(int x) { return x; }\n"
        messages = compile_text(text, "-fsyntax-only", "-Wconversion", "-Wshadow").stderr
        self.assertRegex(messages, r"<stdin>:3:.*shadow")
        self.assertRegex(messages, r"<stdin>:3:.*conversion")

    def test_flags_that_change_the_code_change_the_namespace(self):
        choices = ["", "-DKILN_NO_SIMD", "-DKILN_NO_HEAP", "-fno-exceptions", "-ffast-math", "-ffinite-math-only"]
        if X86:
            choices += ["-mssse3", "-msse4.1", "-mavx", "-mavx2", "-mavx2 -mfma", "-mavx2 -mf16c", "-mavx2 -mbmi2"]
            choices += ["-mavx512f", "-mavx512vnni", "-mavx512bw", "-mavx512bw -mavx512vl", "-mavxvnni"]
            choices += [f"-march={name}" for name in ("skylake-avx512", "cannonlake", "cascadelake", "icelake-server")]
        if "__clang__" in preprocess("", "-dM"):
            arm = ["8-a", "8.2-a+dotprod", "8.2-a+sve", "8.2-a+sve+dotprod", "9-a", "8.2-a+sve -msve-vector-bits=256"]
            choices += [f"--target=aarch64-linux-gnu -march=armv{name}" for name in arm]
        names = {}
        for flags in choices:
            self.assertEqual(names.setdefault(target(flags), flags), flags)
        self.assertEqual(target("-O3 -g -fPIC"), target(""))

    @unittest.skipUnless(X86, "only x86 has AVX-512")
    def test_a_part_of_avx512_compiles_or_is_refused_by_name(self):
        flags = ["-mavx512f", "-mavx512bw", "-mavx512vl", "-mavx512dq"]
        result = compile_text("#include <kiln/tensor.hpp>\n", "-E", *flags)
        if result.returncode != 0:
            self.assertRegex(re.search(r"error.*", result.stderr)[0], r"kiln: .*-mavx512cd")


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])

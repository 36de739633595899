"""Tests of scripts/tune. Two compile, with the compiler in CXX."""

import contextlib
import io
import os
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "tools"))

from kiln_tune import cpp, inputs, programs, report, table  # noqa: E402
from kiln_tune.errors import TuneError  # noqa: E402
from kiln_tune.programs import Timing  # noqa: E402

HEADER = "name,c_in,c_out,input,kernel,stride"
SMALL = {"c_in": "4", "c_out": "6", "input": "5x7", "kernel": "3"}


def read(content, encoding=table.UTF_8, **options):
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stderr(io.StringIO()):
        path = Path(folder) / "layers.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return inputs.from_file(path, options, encoding)


def code(layer, variant=0):
    return re.sub(r"\s", "", cpp.operator_type(layer, layer.layouts[0], variant))


class Files(unittest.TestCase):
    def test_every_way_of_saving_gives_the_same_layer(self):
        plain = f"{HEADER}\nup é,64,32,8x9,4,2x1\n"
        forms = [
            plain,
            plain.replace("\n", "\r\n").encode("utf-8-sig"),
            plain.replace("\n", "\r"),
            plain.replace(",", "\t"),
            "sep=;\n" + plain.replace(",", ";") + ";;;;;\n",
            f'My layers, March\n\n{HEADER},,\n,,,\n# a note\n"up é", 64.0 ,3.2E+01,"8 \u00d7 9",4X4,2x1,,\n{HEADER},,',
            'Stride;Kernel size;Notes;In-Channels;out_channels;Input;Name\n2x1;4;"a;\nb";64;32;8x9;up é',
        ]
        for form in forms:
            (layer,) = read(form)
            self.assertEqual(layer.name, "up é")
            self.assertEqual(
                code(layer),
                "kiln::deconv<kiln::spec<float,kiln::channels_first,1,64,8,9>,"
                "kiln::deconv_config{.out_channels=32,.kernel=4,.stride={2,1}}>",
            )

    def test_another_encoding_is_refused_until_it_is_named(self):
        plain = f"{HEADER}\nup é,64,32,8\u00d79,4,2x1\n"
        for encoding in ("cp1252", "utf-16", "utf-16-be"):
            self.assertRaisesRegex(TuneError, "save it as CSV in UTF-8, or name", read, plain.encode(encoding))
            (layer,) = read(plain.encode(encoding), encoding)
            self.assertEqual((layer.name, code(layer)), ("up é", code(read(plain)[0])))
        self.assertRaisesRegex(TuneError, "no text encoding 'hex'", read, plain, "hex")

    def test_a_table_holds_deconvolutions_unless_it_says_otherwise(self):
        (old,) = read(f"{HEADER},operator\na,4,4,5,3,2,ConvTranspose")
        self.assertEqual((old.operator, old.output), ("deconv", (11,)))
        down, up = read(f"{HEADER},kiln operator\na,4,6,8,3,2,Conv\nb,4,4,5,3,2,")
        self.assertEqual((down.output, up.operator), ((3,), "deconv"))
        self.assertEqual(
            code(down),
            "kiln::conv<kiln::spec<float,kiln::channels_first,1,4,8>,"
            "kiln::conv_config{.out_channels=6,.kernel=3,.stride=2}>",
        )
        for column, value in {"output_padding": "1", "kernel": "6"}.items():
            with self.assertRaisesRegex(TuneError, inputs.option(column)):
                inputs.from_options(SMALL | {"kiln_operator": "conv", "stride": "2", column: value})

    def test_options_fill_only_empty_cells(self):
        layers = read(f"{HEADER}\na,4,4,5,3,\nb,4,4,5,3,2", stride="3")
        self.assertEqual([layer.stride for layer in layers], [(3,), (2,)])

    def test_a_bad_value_names_its_row_and_column(self):
        cases = {
            "n": ["0", "-1", "1.5", "1.000", "1,024", "1.02E+03", "nan", "\uff11", "1_0", "9" * 20],
            "c_in": ["", "4x4"],
            "input": ["2x2x2x2", "5x", "0x4"],
            "kernel": ["3x3x3", "3,3", "3}>;int x;", "$(id)"],
            "groups": ["4", "3"],
            "padding": ["4"],
            "output_padding": ["1"],
            "activation": ["mish", "gelu(1)", "clamp(6,0)", "leaky_relu(1e999)", "relu()", "leaky_relu(1);"],
            "element": ["int", "float>"],
            "dst_element": ["int8"],
            "layout": ["nchw", "ndc1hwc0"],
        }
        for column, values in cases.items():
            for value in values:
                cells = SMALL | {column: value}
                quoted = ";".join(f'"{cell}"' for cell in cells.values())
                with self.subTest(value), self.assertRaisesRegex(TuneError, f"layers.csv, row 4, column '{column}': "):
                    read(f"Title\n{';'.join(cells)}\n\n{quoted}\n")

    def test_what_could_be_misread_is_refused(self):
        for content, message in {
            f"{HEADER}s\na,4,4,5,3,2": "'strides'; is it 'stride'",
            f"{HEADER},stride\na,4,4,5,3,2,1": "two columns 'stride'",
            f"{HEADER},in_channels\na,4,4,5,3,2,1": "mean the same",
            f"{HEADER}\na,4,4,5,5,3,2": "row 2 has more cells",
            "a,4,4,5,3,2": "no header",
            HEADER: "no layers",
            "PK\x03\x04\x14\0": "workbook",
        }.items():
            self.assertRaisesRegex(TuneError, message, read, content)


class Code(unittest.TestCase):
    def test_every_setting_reaches_the_type(self):
        more = {"n": "08", "stride": "2", "padding": "1", "post_padding": "0x2", "output_padding": "1x0", "groups": "2"}
        more |= {"dilation": "3", "activation": "Clamp(-1, 6)", "element": "uint8", "dst_element": "float"}
        self.assertEqual(
            code(inputs.from_options(SMALL | more | {"layout": "blocked8"}), 2),
            "kiln::deconv<kiln::spec<std::uint8_t,kiln::blocked<8>,8,4,5,7>,kiln::deconv_config{.out_channels=6,"
            ".kernel=3,.stride=2,.pre_padding=1,.post_padding={0,2},.output_padding={1,0},.groups=2,.dilation=3,"
            ".activation=kiln::clamp(-1.0,6.0),.variant=2},float>",
        )

    def test_names_become_distinct_identifiers(self):
        names = ["up.1", "up 1", "class", "EOF", "3d", "", "décodeur", "x;\n#include </a>"]
        self.assertEqual(
            cpp.identifiers([inputs.from_options(SMALL | {"name": name}) for name in names]),
            ["Up_1", "Up_1_2", "Class", "Eof", "Layer_3d", "Layer", "Decodeur", "X_include_a"],
        )

    def test_a_variant_is_named_only_for_a_clear_gain(self):
        def outcome(automatic):
            timings = [Timing(4, 1.0, ""), Timing(0, automatic, "")]
            return report.Outcome(f"At{automatic}", inputs.from_options(SMALL), (), "channels_last", timings)

        self.assertNotIn(".variant", report.layer(outcome(1.01)))
        self.assertIn(".variant = 4}", report.layer(outcome(1.05)))
        summary = report.summary([outcome(1.0), outcome(4.0)])
        self.assertRegex(summary, r"on 1 of 2 layers.\n.* 2.00 in the geometric mean, and at most 4.00, for At4")


class Command(unittest.TestCase):
    def test_it_prints_a_header_with_the_fastest_layout(self):
        self.check_tuning("--input 5 --layout channels_first,channels_last", outputs=9)

    def test_it_tunes_a_convolution(self):
        self.check_tuning(
            "--operator conv --activation elu(1) --input 5 --layout channels_first,channels_last", outputs=3
        )

    def check_tuning(self, options, outputs):
        layer = f"--name up --c-in 3 --c-out 2 --kernel 1 --stride 2 {options}"
        flags = "-O0 -DKILN_NO_SIMD -Wall -Wextra -Werror"
        with tempfile.TemporaryDirectory() as folder:
            process = subprocess.run(
                [ROOT / "scripts/tune", *layer.split(), "--seconds=0.001", f"--flags={flags}"],
                env=os.environ | {"KILN_BUILD_DIR": folder},
                capture_output=True,
                text=True,
            )
            self.assertEqual(process.returncode, 0, process.stderr)
            layouts = re.findall(r"^//   (channels_\w+) +([0-9.]+) us", process.stdout, re.MULTILINE)
            self.assertEqual(len(layouts), 2)
            self.assertLessEqual(float(layouts[0][1]), float(layouts[1][1]))
            self.assertIn("//   automatic", process.stdout)
            check = (
                f"static_assert(std::is_same_v<Up::dst, kiln::spec<float, kiln::{layouts[0][0]}, 1, 2, {outputs}>>);"
            )
            compiler = programs.Compiler([os.environ.get("CXX", "c++"), *flags.split()], Path(folder))
            compiler.build(f"{process.stdout}{check} int main() {{}}", "the output")

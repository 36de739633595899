"""Speaks a sentence with a Piper voice. ONNX Runtime makes the latent frames, and kiln turns them into a WAV file.

It then compares kiln's waveform and time with those of ONNX Runtime's own vocoder. scripts/speak runs it.
"""

import argparse
import json
import subprocess
import sys
import time
import wave
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

ROOT = Path(__file__).resolve().parents[2]
REPOSITORY = "rhasspy/piper-voices"
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
# "This voice comes from a vocoder that runs on kiln, one small piece at a time."
PHONEMES = "ðɪs vˈɔɪs kˈʌmz fɹɒm ɐ vˈəʊkəʊdə ðæt ɹˈʌnz ɒn kˈɪln, wˈʌn smˈɔːl pˈiːs æt ɐ tˈaɪm."  # noqa: RUF001
TOLERANCE = 1e-3
FIRST_NODE = "/dec/conv_pre/Conv"  # Of the vocoder.
CHUNK = "1x192x8"


class SpeakError(Exception):
    pass


class Voice:
    def __init__(self, path: Path) -> None:
        self.path = path
        text = Path(f"{path}.json").read_bytes()
        try:
            self.model = onnx.load_model_from_string(path.read_bytes())
            settings = json.loads(text)
            self.sample_rate = int(settings["audio"]["sample_rate"])
            self.ids: dict[str, list[int]] = settings["phoneme_id_map"]
            self.scales = [float(settings["inference"][key]) for key in ("noise_scale", "length_scale", "noise_w")]
        except OSError:
            raise
        except Exception as error:
            raise SpeakError(f"{path} or its .json is damaged, or is not a Piper voice") from error
        self.nodes = [node for node in self.model.graph.node if node.name.startswith("/dec/")]
        first = [node for node in self.nodes if node.name == FIRST_NODE]
        if not first or len(self.model.graph.input) != 3:
            raise SpeakError(f"{path} is not a Piper voice with one speaker")
        self.latents: str = first[0].input[0]

    def speak(self, phonemes: str) -> tuple[np.ndarray, np.ndarray]:
        """Runs the whole model, and returns the vocoder's input and output."""
        if unknown := sorted(set(phonemes) - self.ids.keys()):
            raise SpeakError(f"the voice has no phoneme {unknown[0]!r}")
        ids = [each for symbol in f"^{phonemes}" for each in (*self.ids[symbol], *self.ids["_"])] + self.ids["$"]
        self.model.graph.output.append(onnx.helper.make_empty_tensor_value_info(self.latents))
        onnxruntime.set_seed(0)
        inputs = {"input": np.int64([ids]), "input_lengths": np.int64([len(ids)]), "scales": np.float32(self.scales)}
        samples, latents = session_for(self.model).run(None, inputs)
        return latents, samples.reshape(-1)

    def vocoder(self, shape: tuple[int, ...]) -> onnx.ModelProto:
        """The part of the model that kiln runs."""
        read = {name for node in self.nodes for name in node.input}
        graph = onnx.helper.make_graph(
            self.nodes,
            "vocoder",
            [onnx.helper.make_tensor_value_info(self.latents, onnx.TensorProto.FLOAT, shape)],
            [onnx.helper.make_empty_tensor_value_info(self.nodes[-1].output[0])],
            [tensor for tensor in self.model.graph.initializer if tensor.name in read],
        )
        return onnx.helper.make_model(graph, opset_imports=self.model.opset_import, ir_version=self.model.ir_version)


def session_for(model: onnx.ModelProto) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


def download() -> Path:
    from huggingface_hub import hf_hub_download

    try:
        hf_hub_download(REPOSITORY, f"{VOICE}.json")
        return Path(hf_hub_download(REPOSITORY, VOICE))
    except Exception as error:
        raise SpeakError(f"cannot download {REPOSITORY} ({type(error).__name__}); give --model") from error


def run(*command: str | Path) -> str:
    result = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if result.returncode != 0:
        raise SpeakError(f"{Path(command[0]).name} failed")
    return result.stdout


def build(voice: Voice, folder: Path) -> None:
    """Exports the model from the latents on as a stream, and builds the program on it."""
    header = folder / "export" / "voice.hpp"
    options = f"--shape={voice.latents}={CHUNK}", "--layout=channels_last", "--name=voice", f"--output={header.parent}"
    run(ROOT / "scripts/export", voice.path.absolute(), "--stream", *options)
    run("cmake", f"-DKILN_VOCODER_VOICE={header.parent}", f"-DKILN_VOCODER_SAMPLE_RATE={voice.sample_rate}", folder)
    print("Building the vocoder. The first time takes about a minute.", file=sys.stderr)
    if subprocess.run(["cmake", "--build", folder, "--target", "vocoder"], stdout=sys.stderr, check=False).returncode:
        raise SpeakError("the build failed")


def compare(voice: Voice, folder: Path, phonemes: str, output: Path, rounds: int) -> None:
    latents, expected = voice.speak(phonemes)
    latents[0].T.tofile(folder / "latents.f32")
    peer = session_for(voice.vocoder(latents.shape))
    peer.run(None, {voice.latents: latents})  # Its first run allocates.
    ours, theirs = [], []
    for _ in range(rounds):
        report = run(folder / "examples/vocoder/vocoder", folder / "export/voice", folder / "latents.f32", output)
        ours.append(float(report.split()[0]))
        start = time.perf_counter()
        peer.run(None, {voice.latents: latents})
        theirs.append(time.perf_counter() - start)

    with wave.open(str(output)) as file:
        actual = np.frombuffer(file.readframes(file.getnframes()), np.int16) / 32767
    if len(actual) != len(expected):
        raise SpeakError(f"kiln gave {len(actual)} samples, and ONNX Runtime {len(expected)}")
    error = np.abs(actual - expected).max()
    print(f"Wrote {output}: {len(actual) / voice.sample_rate:.2f} s of speech from {latents.shape[2]} frames")
    print(f"Largest difference from ONNX Runtime: {error:.1e}, of which rounding to 16 bits is up to 1.5e-05")
    print(f"Best of {rounds} on one thread: kiln ({report.split()[-1]}) {min(ours) * 1e3:.0f} ms, ", end="")
    print(f"ONNX Runtime {min(theirs) * 1e3:.0f} ms, a speed-up of {min(theirs) / min(ours):.2f}")
    if not error <= TOLERANCE:
        raise SpeakError(f"the waveforms differ by more than {TOLERANCE}")


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/speak", description=__doc__.splitlines()[0])
    parser.add_argument("output", nargs="?", type=Path, default=Path("speech.wav"), help="default: speech.wav")
    parser.add_argument("--model", type=Path, help="a voice's .onnx file, with its .onnx.json beside it")
    parser.add_argument("--phonemes", default=PHONEMES, help="in IPA, as from `espeak-ng -q --ipa`")
    parser.add_argument("--rounds", type=int, default=5, help="how often to time each side (default: 5)")
    parser.add_argument("--no-build", action="store_true", help="use the program and the weights of the last run")
    parser.add_argument("--build-dir", type=Path, required=True, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.rounds < 1:
        parser.error("--rounds must be at least 1")
    try:
        voice = Voice(given.model or download())
        if not given.no_build:
            build(voice, given.build_dir)
        compare(voice, given.build_dir, " ".join(given.phonemes.split()), given.output, given.rounds)
    except (SpeakError, OSError) as error:
        print(f"speak: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())

"""The MLPerf Tiny keyword model learns ten words that it was never taught, from one speaker.

Run `python benchmarks/transfer.py MODEL.tflite RECORDINGS.zip` with micronn installed. The zip file
has the Free Spoken Digit Dataset's takes 0 to 19, as DIGIT_SPEAKER_TAKE.wav. It prints a Markdown
table of held-out accuracy. With `--port`, a board does all the work from the MFCCs on, and
`--costs` then prints its times and RAM instead.
"""

import argparse
import io
from base64 import b64encode
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from zipfile import ZipFile

import numpy as np
from scipy import fft, signal
from scipy.io import wavfile
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import host_tools
import micronn_replay
from host_tools.board.flavours import flavours
from host_tools.board.link import Board, connect
from host_tools.board.package import package
from host_tools.sound.front_end import FrontEnd
from host_tools.transfer import Transfer

ROUNDS = 300  # of rehearsal, after teaching
DIGITS = list(range(10))
TAUGHT = {  # which ten takes of each digit
    "0-9": range(10),
    "10-19": range(10, 20),
    "even": range(0, 20, 2),
    "odd": range(1, 20, 2),
}
ORDERS = "sorted", "mixed"
_RATE = 16000  # samples a second
_FOLDER = "transfer_benchmark"  # on a board, which is removed afterwards
_ADD_ONS = [f"micronn_{name}.py" for name in ("loader", "packing", "replay", "singles")]


def mfccs(sound: np.ndarray) -> np.ndarray:
    """The model's 49 frames of 10, from up to a second of sound. Silence makes up the rest."""
    sound = np.pad(sound[:_RATE], (0, max(_RATE - len(sound), 0)))
    front_end = FrontEnd.parse("mlperf")
    frames = np.lib.stride_tricks.sliding_window_view(sound / sound.max(), front_end.frame)
    magnitudes = abs(fft.rfft(frames[:: front_end.hop] * front_end.taper(), front_end.fft))
    levels = np.log2(magnitudes @ front_end.filters().T + front_end.floor)
    return (levels @ front_end.mixing().T).ravel()


@dataclass(frozen=True)
class Speaker:
    """Its recordings are in order of digit, and then of take."""

    xs: np.ndarray
    digits: np.ndarray
    takes: np.ndarray

    def rows(self, taught: str, order: str) -> tuple[np.ndarray, np.ndarray]:
        """The lessons, and the rows that are held out."""
        is_taught = np.isin(self.takes, TAUGHT[taught])
        lessons = np.flatnonzero(is_taught)
        if order == "mixed":
            lessons = np.random.default_rng(0).permutation(lessons)
        return lessons, np.flatnonzero(~is_taught)


def speakers_in(path: Path) -> dict[str, Speaker]:
    found = defaultdict(list)
    with ZipFile(path) as archive:
        for name in (name for name in archive.namelist() if name.endswith(".wav")):
            digit, speaker, take = Path(name).stem.split("_")
            if int(take) < 20:
                rate, sound = wavfile.read(io.BytesIO(archive.read(name)))
                x = mfccs(signal.resample_poly(sound.astype(float), _RATE, rate))
                found[speaker].append((int(digit), int(take), x))
    speakers = {}
    for speaker, recordings in sorted(found.items()):
        digits, takes, xs = map(
            np.array, zip(*sorted(recordings, key=lambda r: r[:2]), strict=True)
        )
        speakers[speaker] = Speaker(xs, digits, takes)
    return speakers


def answers_here(
    model: Transfer, features: np.ndarray, speaker: Speaker, lessons: np.ndarray, held: np.ndarray
) -> list[int]:
    """By the engine, from the features."""
    replay = micronn_replay.Replay(head := deepcopy(model.head))
    for row in lessons:
        replay.learn(features[row].tolist(), int(speaker.digits[row]))
    replay.rehearse(ROUNDS)
    return [head.predict(features[row].tolist()) for row in held]


_START = f"""
import gc, sys, time
gc.collect()
before = gc.mem_alloc()
sys.path.insert(0, "{_FOLDER}")
import words
from binascii import a2b_base64
from io import BytesIO
from micronn_replay import Replay
replay = Replay(words)
def heard(text):
    BytesIO(a2b_base64(text)).readinto(words.codes)
    return words.codes
"""
_COSTS = """
features = words.features(words.codes)
for digit in range(10):
    for _ in range(replay.per_class):
        replay.add(words.codes, digit)
gc.collect()
print("| Bytes of RAM | %d |" % (gc.mem_alloc() - before))
print("| Of which the store | %d |" % (4 * len(words.memory)))
def timed(call):
    action, start = eval("lambda digit: " + call), time.ticks_us()
    for digit in range(10):  # labels that contradict each other, so every lesson takes a step
        action(digit)
    print("| `%s`, us | %.1f |" % (call, time.ticks_diff(time.ticks_us(), start) / 10))
timed("words.predict(words.codes)")
timed("words.learn(words.codes, digit)")
timed("replay.learn(words.codes, digit)")
timed("words.learn_features(features, digit)")
timed("replay.rehearse(1)")
"""


def _heard(model: Transfer, xs: np.ndarray) -> list[str]:
    """For each sample, an expression that fills the module's `codes`."""
    codes = model.frozen.run(xs, model.frozen.graph.operations[0].output)
    return [f"heard({b64encode(row.astype(np.uint8).tobytes())!r})" for row in codes]


def costs_on(board: Board, model: Transfer, speaker: Speaker) -> str:
    """The rows of a table, for the speaker's first recording."""
    board.reset()
    board.exec(_START + _heard(model, speaker.xs[:1])[0])
    return board.exec(_COSTS)


def answers_on(
    board: Board, model: Transfer, speaker: Speaker, lessons: np.ndarray, held: np.ndarray
) -> list[int]:
    """By the compiled module, from the model's input codes."""
    heard = _heard(model, speaker.xs)
    board.reset()
    board.exec(_START)
    for row in lessons:
        board.exec(f"replay.learn({heard[row]}, {speaker.digits[row]})")
    for _ in range(ROUNDS // 10):  # in runs that a slow board can end in time
        board.exec("replay.rehearse(10)")
    return [board.ask(f"print(words.predict({heard[row]}))") for row in held]


@contextmanager
def board_with(model: Transfer, port: str) -> Iterator[Board]:
    """One that has the module, in the fastest code that it loads, until the block ends."""
    with connect(port) as board:
        board.reset()
        facts = board.facts()
        flavour = flavours(facts.takes_mpy, facts.machine)[0]
        compiled = host_tools.compile_transfer(model, flavour.arch, for_mpy=flavour.is_binary)
        module = flavour.file("words", compiled.source)
        files = {module.name: module.data}
        for path in map(Path(micronn_replay.__file__).with_name, _ADD_ONS):
            files.update([package(path.stem, path.read_text(encoding="utf-8"), facts.takes_mpy)])
        print(f"{facts.machine}, MicroPython {facts.version}, {flavour}\n")
        board.exec(f"import os\nos.mkdir('{_FOLDER}')")
        try:
            for name, data in files.items():
                board.put(f"{_FOLDER}/{name}", data)
            yield board
        finally:
            board.reset()
            removals = (f"os.remove('{_FOLDER}/{name}')\n" for name in board.names(_FOLDER))
            board.exec(f"import os\n{''.join(removals)}os.rmdir('{_FOLDER}')")


def scores(
    model: Transfer, speaker: Speaker, trials: list[tuple[str, str]], board: Board | None
) -> Iterator[tuple[str, float]]:
    """The name of each row of the table, and this speaker's accuracy in it."""
    features = model.features(speaker.xs)
    for taught, order in trials:
        lessons, held = speaker.rows(taught, order)
        answers = answers_here(model, features, speaker, lessons, held)
        if board and answers_on(board, model, speaker, lessons, held) != answers:
            raise SystemExit("the board's answers are not the desktop's")
        yield f"Takes {taught}, {order}", float(np.mean(answers == speaker.digits[held]))
        if order == trials[-1][1]:
            peer = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
            peer.fit(features[lessons], speaker.digits[lessons])
            accuracy = peer.score(features[held], speaker.digits[held])
            yield f"Takes {taught}, logistic regression", accuracy


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("recordings", type=Path)
    parser.add_argument("--taught", nargs="+", choices=TAUGHT, default=["0-9"], help="which takes")
    parser.add_argument("--order", nargs="+", choices=ORDERS, default=ORDERS, help="of the lessons")
    parser.add_argument("--port", help="a board's, whose program is stopped")
    parser.add_argument("--costs", action="store_true", help="time the board instead")
    options = parser.parse_args()
    if options.costs and not options.port:
        parser.error("--costs needs --port")
    model = host_tools.split(host_tools.import_model(options.model), DIGITS)
    speakers, table = speakers_in(options.recordings), defaultdict(list)
    trials = [(taught, order) for taught in options.taught for order in options.order]
    with ExitStack() as stack:
        board = stack.enter_context(board_with(model, options.port)) if options.port else None
        if board and options.costs:
            print(f"| Cost | |\n|---|--:|\n{costs_on(board, model, next(iter(speakers.values())))}")
            return
        for speaker in speakers.values():
            for row, accuracy in scores(model, speaker, trials, board):
                table[row].append(100 * accuracy)
    print("| Accuracy, % | Mean |", " | ".join(speakers), "|")
    print("|---|--:|" + "--:|" * len(speakers))
    for row, each in table.items():
        print(f"| {row} | {np.mean(each):.1f} |", " | ".join(f"{one:.0f}" for one in each), "|")


if __name__ == "__main__":
    main()

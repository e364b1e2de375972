"""Results as the command line prints them."""

import re
import shlex
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from rich.cells import cell_len
from rich.console import Console
from rich.progress import Progress as ProgressBar

import micronn
from host_tools.board.entries import GIVEN
from host_tools.board.inspection import summary
from host_tools.board.package import for_replay, helpers
from host_tools.compiler.export import RELEASES, RISC_V_RELEASES, executable_ram
from host_tools.data.cells import is_number, quoted, tidy
from host_tools.data.tables import counted, listed
from host_tools.graph.model import GraphModel
from host_tools.learners import frozen_part, room_in, stored_in
from host_tools.models import REMEDY_FOR_A_GRAPH, described_loss
from host_tools.notes import Notes
from host_tools.ownership import WEIGHTS_SUFFIX
from host_tools.progress import Progress
from host_tools.terminal import harmless
from host_tools.train.scores import AnomalyScores, ClassScores, RegressionScores, Scores
from host_tools.train.sound_recipes import unit_of
from host_tools.transfer import Transfer
from micronn_quantize import ALLOWED_LOSS

if TYPE_CHECKING:
    from host_tools.board.benchmark import Timing
    from host_tools.train.trainer import Training

_CHIPS = {"xtensawin": "an ESP32, S2 or S3", "rv32imc": "an ESP32-C3 or C6"}
_LARGEST_MATRIX = 20
_LARGE_MODULE = 150_000
_NO_BETTER = "That is no better than one answer for everything: check the target and the inputs."
_FORMULA = re.compile(r"[=+\-@].", re.DOTALL)


@contextmanager
def progress_bar(title: str) -> Iterator[Progress]:
    """A bar on stderr that leaves no trace, and is not drawn unless that is a terminal."""
    hidden = not sys.stderr.isatty()
    with ProgressBar(console=Console(stderr=True), transient=True, disable=hidden) as bar:
        task = bar.add_task(title, total=None)
        yield lambda share: bar.update(task, total=1, completed=share)


def describe_training(training: "Training") -> str:
    facts = summary(training.integer_model)
    unit = "window" if facts["window"] else "gesture" if facts["gesture"] else "row"
    unit = unit_of(facts["sound"]) if facts["sound"] else unit
    if training.validation:
        rows = f"the figures below are for unseen ones, from {training.validation}"
    elif training.held_out_rows:
        rows = f"held out {training.held_out_rows:,} for the figures below"
    else:
        rows = f"none were held out, so the figures below are on those same {unit}s"
    lines = [
        *map(harmless, training.remarks),
        *_shape(facts),
        f"Trained on {counted(training.training_rows, unit)}; {rows}.",
        "",
        describe_scores(training.scores, unit),
        *_spread(training.fold_scores),
        *[_NO_BETTER] * _is_no_better_than_a_constant(training.scores),
        "",
        *_float_against_integer(training),
        describe_needs(facts),
    ]
    return "\n".join(lines)


def _spread(folds: Sequence[Scores]) -> list[str]:
    """How far the score moves from one part of the data to another."""
    accuracies = [fold.accuracy for fold in folds if isinstance(fold, ClassScores)]
    if len(accuracies) < 2:
        return []
    return [f"The {len(folds)} parts scored from {min(accuracies):.1%} to {max(accuracies):.1%}."]


def _is_no_better_than_a_constant(scores: Scores) -> bool:
    if isinstance(scores, ClassScores):
        return scores.accuracy <= max(map(sum, scores.confusion)) / scores.rows < 1
    return isinstance(scores, RegressionScores) and scores.r2 < 0.02


def _float_against_integer(training: "Training") -> list[str]:
    if isinstance(training.scores, AnomalyScores):  # those always come from the integer form
        return []
    sampled = training.integer_scores.rows < training.scores.rows
    on_rows = f" (on a sample of {training.integer_scores.rows:,} of them)" if sampled else ""
    if training.validation:
        on_rows = f" (on {training.integer_scores.rows:,} that were learnt)"
    measure = "accuracy" if training.model.labels else "RMS error"
    figures = map(_headline, (training.float_scores, training.integer_scores))
    lines = [f"Float against 16-bit integer {measure}{on_rows}: {' against '.join(figures)}."]
    return lines + describe_losses(training.model)


def describe_losses(net: micronn.Network | GraphModel) -> list[str]:
    """What each width was measured to lose, and which of them `export` and `deploy` refuse."""
    notes = Notes.of(net)
    if isinstance(net, GraphModel):
        notes.losses = (
            [net.calibration.form(bits).loss for bits in (8, 16)] if net.calibration else []
        )
    if not notes.losses:
        return []
    widths = dict(zip((8, 16), notes.losses, strict=True))
    each = [
        f"{bits} bits lose {described_loss(net, loss)}" + " and are refused" * (loss > ALLOWED_LOSS)
        for bits, loss in reversed(widths.items())
    ]
    slower = "16 bits need the precise arithmetic, which is several times slower."
    return [f"At worst, {'; '.join(each)}.", *[slower] * (notes.precision > 1), *_drift(net)]


def _drift(net: micronn.Network | GraphModel) -> list[str]:
    """Why 16 bits were chosen, where 8 keep the answers."""
    found = net.calibration if isinstance(net, GraphModel) else None
    if not found or found.bits == 8 or found.narrow.loss > ALLOWED_LOSS:
        return []
    return [f"8 bits move its probabilities by {found.narrow.drift:.2f}, so 16 are the default."]


def _is_refused(facts: dict[str, Any]) -> bool:
    """Whether every width of a graph loses too much."""
    return min(facts["losses"].values(), default=0) > ALLOWED_LOSS


def describe_scores(scores: Scores, unit: str) -> str:
    """`unit` is what was scored: a row or a window."""
    samples = counted(scores.rows, unit)
    if isinstance(scores, AnomalyScores):
        return (
            f"Anomalous: {scores.anomalous:.1%} of {samples}. The threshold is {scores.threshold}, "
            f"the median score {scores.median_score} and the highest {scores.highest_score}."
        )
    if isinstance(scores, RegressionScores):
        rows = [
            [t.name, f"{t.r2:.4f}", f"{t.rmse:.4g}", f"{t.mae:.4g}", f"{t.max_error:.4g}"]
            for t in scores.targets
        ]
        table = aligned([["", "R2", "RMS error", "mean error", "worst error"], *rows])
        return f"R2 {scores.r2:.4f} on {samples}.\n{table}"
    return f"Accuracy {scores.accuracy:.1%} on {samples}.\n{_confusion(scores)}"


def describe_model(facts: dict[str, Any]) -> str:
    """The result of `inspect`, in words."""
    form = f"{facts['bits']}-bit integer" if facts["bits"] else "float"
    if facts["form"] == "graph":
        purpose = f", which goes to a board in {facts['board_bits']} bits"
        if _is_refused(facts):
            purpose = ", which loses too much at either width to go to a board"
        lines = [
            f"Form: {form} graph" + purpose * (facts["board_bits"] != facts["bits"]),
            *_task(facts),
        ]
        return "\n".join([*lines, *_layers(facts), describe_needs(facts), *_executable(facts)])
    learnt = f", {counted(facts['steps'], 'sample')} learnt" if facts["steps"] else ""
    return "\n".join(
        [
            f"Form: {form}{learnt if facts['bits'] else ''}",
            *_shape(facts),
            describe_needs(facts),
            *_learner(facts),
            *_executable(facts),
        ]
    )


def _learner(facts: dict[str, Any]) -> list[str]:
    if not (needs := facts.get("learner")):
        return []
    flash, ram = _kb(needs["flash"]), _kb(needs["ram"])
    return [
        f"Compiled with --learn for a Cortex-M3, it needs {flash} and about {ram}, with no engine."
    ]


def _executable(facts: dict[str, Any]) -> list[str]:
    ways = {"compiled": "compiled", "engine": "with the engine"}
    return [
        f"Executable RAM on {_CHIPS[arch]}: "
        + ", or ".join(f"{_kb(size)} {ways[way]}" for way, size in needs.items())
        + "."
        for arch, needs in (facts.get("executable_ram") or {}).items()
    ]


def describe_needs(facts: dict[str, Any]) -> str:
    if facts.get("fault"):
        return f"It cannot go to a board: {facts['fault']}"
    if facts["flash"] is None:
        return "Not calibrated: it needs sample inputs before it can go to a board."
    if facts["form"] == "graph":
        flash, ram, least, arena = (
            _kb(facts[key]) for key in ("flash", "ram", "least_ram", "arena")
        )
        in_file = f", or {least} with its weights in a file" * (
            facts["least_ram"] < 0.9 * facts["ram"]
        )
        return (
            f"A board runs a graph as a compiled module, with no engine. This one needs {flash} of "
            f"flash and about {ram} of RAM{in_file}. Its layers share an arena of {arena}."
        )
    if facts["sound"]:
        flash, ram = _kb(facts["flash"]), _kb(facts["ram"])
        return f"Compiled with its front end, it needs {flash} of flash and about {ram} of RAM."
    flash, ram, model_flash, model_ram = (
        _kb(facts[key]) for key in ("flash", "ram", "model_flash", "model_ram")
    )
    return (
        f"A board needs {flash} of flash and about {ram} of RAM, engine included "
        f"(the {facts['bits'] or 16}-bit model: {model_flash} and {model_ram})."
    )


def next_steps(facts: dict[str, Any], path: Path) -> list[str]:
    """What to type after importing a graph."""
    if facts["form"] != "graph" or facts["fault"]:
        return []
    if facts["flash"] is None:
        return [
            "Next: import it again with --calibrate and a table, NumPy file or folder of images."
        ]
    if _is_refused(facts):
        return [f"Next: {REMEDY_FOR_A_GRAPH}."]
    return [f"Next: micronn deploy {shlex.quote(str(path))}"]


def describe_export(
    integer: Any, output: Path, arch: str | None, weights_file: bool, learn: bool
) -> list[str]:
    is_compiled, size = output.suffix.lower() != ".unn", output.stat().st_size
    purpose = f"for {arch}" if arch else "to portable Python (--arch makes it much faster)"
    lines = [
        f"Compiled {purpose}: {size:,} bytes, and it needs no engine"
        if is_compiled
        else describe_needs(summary(integer))
    ]
    if is_compiled and arch:
        lines += _machine_code(output, arch)
    is_graph = isinstance(integer, GraphModel | Transfer)
    whole = frozen_part(integer)
    if needed := helpers(whole, is_compiled) * (is_compiled or not Notes.of(whole).sound):
        lines.append(f"Copy these from micronn/ to the board too: {_sources(needed)}")
    if learn and is_compiled:
        lines += _learning(integer.head if is_graph else integer, is_graph)
    if (learn or not is_compiled) and (stored := stored_in(integer)):
        lines.append(describe_store(stored))
    if weights_file:
        weights = output.with_suffix(WEIGHTS_SUFFIX)
        lines.append(
            f"It reads {weights.stat().st_size:,} bytes of weights from a file: copy both."
        )
        return [*lines, f"Saved {output} and {weights}"]
    elif is_graph and is_compiled and size > _LARGE_MODULE:
        lines.append(
            "A board holds all of a module in RAM: --weights-file leaves the weights in flash."
        )
    return [*lines, f"Saved {output}"]


def describe_store(stored: dict[str | int, int]) -> str:
    lacking = [label for label, count in stored.items() if not count]
    held = f"The replay store holds {counted(sum(stored.values()), 'sample')}"
    return f"{held}, but none of {listed(lacking)}." if lacking else f"{held}, of every class."


def _sources(modules: Iterable[str]) -> str:
    return ", ".join(f"{name}.py" for name in modules)


def _learning(model: Any, is_head: bool) -> list[str]:
    layers = len(model.layers)
    where = f" in {layers - model.frozen} of its {layers} layers" * bool(model.frozen)
    labels = f" {_labels(model.labels, room_in(model))}." if model.labels else ""
    lines = [f"It can learn{' in its last layer' if is_head else where}.{labels}"]
    if needed := for_replay(model):
        lines.append(f"For Replay, copy these from micronn/ to the board: {_sources(needed)}")
    return lines


def _machine_code(module: Path, arch: str) -> list[str]:
    need = f"{executable_ram(module, arch):,} bytes of executable RAM."
    if module.suffix.lower() == ".mpy":
        releases = RISC_V_RELEASES if arch == "rv32imc" else RELEASES[module.read_bytes()[2] & 3]
        return [f"It is for MicroPython {releases}, and its machine code takes {need}"]
    return [f"The board compiles it to machine code, which takes about {need}"]


def describe_timings(timings: Sequence["Timing"]) -> str:
    """A line for each method of each form, and a column for each kind of input."""
    kinds = [kind for kind in GIVEN if kind and any(t.given == kind for t in timings)]
    forms: dict[str, dict[str, list[str]]] = {}
    for t in timings:
        methods = forms.setdefault(f"{t.shape} {t.form} ({t.code}; {t.ram:,} bytes of RAM)", {})
        cells = methods.setdefault(t.method, ["", ""] * len(kinds))
        place = 2 * kinds.index(t.given) if t.given else 0
        cells[place] = f"{t.microseconds:,.2f}"
        cells[place + 1] = f"({'>' * t.fills_heap}{t.garbage:,})" * bool(t.garbage)
    rows = [["", *(cell for kind in kinds for cell in (kind, ""))]]
    rows += ([method, *cells] for methods in forms.values() for method, cells in methods.items())
    head, *body = (line.rstrip() for line in aligned(rows).split("\n"))
    lines, remaining = ["Microseconds a call (and any bytes of garbage), from:", head], iter(body)
    for title, methods in forms.items():
        lines += [title, *islice(remaining, len(methods))]
    return "\n".join(lines)


def _kb(size: int) -> str:
    return f"{size / 1024:,.1f} KB"


def write_predictions(frame: pd.DataFrame) -> None:
    """CSV on stdout, in which a spreadsheet will not take a label for a formula."""
    if isinstance(frame.dtypes.iloc[0], pd.CategoricalDtype):
        labels = frame["prediction"].cat.categories
        texts = pd.Series([_as_text(_inert(label)) for label in labels])
        frame = frame.assign(prediction=texts.reindex(frame["prediction"].cat.codes).to_numpy())
    if "file" in frame:
        frame = frame.assign(file=frame["file"].map(_inert))
    frame = frame.rename(columns=_inert)
    frame.to_csv(sys.stdout.buffer, index=False, float_format="%.10g", lineterminator="\n")


def _inert(text: object) -> str:
    """A label or name with every control code spelt out, even a tab or a line break."""
    return harmless(text).replace("\t", "\\t").replace("\n", "\\n")


def _as_text(label: str) -> str:
    return "'" + label if _FORMULA.match(label) and not is_number(label) else label


def _shape(facts: dict[str, Any]) -> list[str]:
    sizes, activations = "-".join(map(str, facts["sizes"])), ", ".join(facts["activations"])
    frozen = f", {counted(facts['frozen'], 'layer')} frozen" * bool(facts["frozen"])
    room = f", {counted(facts['room'], 'output')} kept as room" * bool(facts["room"])
    return [
        *_task(facts),
        f"Network: {sizes} ({activations}), {facts['parameters']:,} parameters{room}{frozen}",
    ]


def _layers(facts: dict[str, Any]) -> list[str]:
    """A graph's input, and a table of its layers."""
    keys = "multiply_adds", "weight_bytes", "output_bytes"
    rows = [
        [_layer_name(layer), _by(layer["shape"]), *(f"{layer[key]:,}" for key in keys)]
        for layer in facts["layers"]
    ]
    return [
        f"Input: {_by(facts['input_shape'])}" + ", as pixels from 0 to 255" * facts["pixels"],
        aligned([["layer", "output", "multiply-adds", "weight bytes", "output bytes"], *rows]),
        f"In all: {facts['parameters']:,} parameters and {facts['multiply_adds']:,} multiply-adds",
    ]


def _layer_name(layer: dict[str, Any]) -> str:
    name = layer["kind"].replace("_", " ")
    if not layer["window"]:
        return name
    stride = f", stride {_by(layer['strides'])}" * (max(layer["strides"]) > 1)
    return f"{name} {_by(layer['window'])}{stride}"


def _by(shape: Sequence[int]) -> str:
    return "x".join(map(str, shape))


def _task(facts: dict[str, Any]) -> list[str]:
    task = {"classify": "classification", "regress": "regression"}.get(facts["task"], facts["task"])
    of_targets = f" of {listed(facts['targets'])}" if facts["targets"] else ""
    lines = [f"Task: {_inert(tidy(task))}{of_targets}"]
    if facts["labels"]:
        lines.append(_labels(facts["labels"], facts["room"]))
    if facts["columns"]:
        lines.append(f"Inputs, in order: {listed(facts['columns'])}")
    for column, words in zip(facts["columns"], facts["words"], strict=False):
        lines += [f"Words of {quoted(column)}: {listed(words)}"] * bool(words)
    if facts["window"]:
        lines.append(f"Window: {facts['window']} readings, with an answer every {facts['hop']}")
        lines.append(f"Extra features: {listed(facts['extras']) if facts['extras'] else 'none'}")
    if gesture := facts["gesture"]:
        lines.append(
            f"Gestures: of {gesture['shortest']} to {gesture['longest']} readings, "
            f"answered after {gesture['hold']} of rest"
        )
    if facts["sound"]:
        lines.append(_listening(facts["front_end"], facts["sound"]))
    if facts["threshold"]:
        lines.append(f"Threshold: {facts['threshold']}")
    return lines


def _listening(front_end: dict[str, Any], recipe: dict[str, Any]) -> str:
    rate, hop = front_end["rate"], front_end["hop"]
    if recipe["kind"] == "separate":
        how = f"answers once for each sound of up to {recipe['longest'] * hop / rate:.1f} s"
    else:
        span = ((recipe["frames"] - 1) * hop + front_end["frame"]) / rate
        how = f"looks at the last {span:.2f} s every {recipe['every'] * hop / rate:.2f} s"
        how += ", and reports a word once" * bool(recipe.get("once"))
    return f"Sound: the board must sample at {rate:,} Hz. It {how}."


def _labels(labels: Sequence[str | int], room: int) -> str:
    return f"Labels: {listed(labels)}" + f", and room for {room:,} more" * bool(room)


def _headline(scores: Any) -> str:
    if isinstance(scores, ClassScores):
        return f"{scores.accuracy:.1%}"
    return ", ".join(f"{target.rmse:.4g}" for target in scores.targets)


def _confusion(scores: ClassScores) -> str:
    labels = [str(label) for label in scores.labels]
    counts = dict(zip(labels, scores.confusion, strict=True))
    if len(labels) <= _LARGEST_MATRIX:
        rows = [[label, *map(str, row)] for label, row in counts.items()]
        return aligned([["true \\ predicted", *labels], *rows])
    mistakes = [
        (count, true, predicted)
        for true, row in counts.items()
        for predicted, count in zip(labels, row, strict=True)
        if count and predicted != true
    ]
    commonest = sorted(mistakes, reverse=True)[:_LARGEST_MATRIX]
    rows = [[true, predicted, str(count)] for count, true, predicted in commonest]
    return aligned([["true", "mistaken for", "rows"], *rows]) if rows else "No mistakes."


def aligned(rows: Iterable[Sequence[str]]) -> str:
    """A table as plain text, so that no label is cut, wrapped or taken for markup."""
    cells = [[_inert(tidy(cell)) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    lines = []
    for row in cells:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        others = [gap + cell for gap, cell in zip(gaps[1:], row[1:], strict=True)]
        lines.append("  ".join(["", row[0] + gaps[0], *others]))
    return "\n".join(lines)

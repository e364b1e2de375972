"""`micronn bench`: every form of a model, timed on a board."""

import ast
import random
from array import array
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

import micronn
from host_tools.board.installation import STAGING, clear_staging
from host_tools.board.link import Board, Facts, ProgramError, connect
from host_tools.board.package import EVERY_FORM, helpers, package, sources
from host_tools.board.verification import known_inputs
from host_tools.compiler.module import compile_model
from host_tools.compiler.targets.architectures import safe_for
from host_tools.models import Model, ModelSource, integer_form, model_bytes, open_model
from host_tools.notes import Notes

STANDARD_SHAPES = ([4, 6, 3], [64, 32, 10])

_RUN = """
import sys
sys.path.insert(0, {staging!r})
try:
    import timing
    {imports}
    timing.run(lambda: {opening}, {x}, {answers!a})
    if {windowed} and hasattr(timing.model, "inputs"):
        timing.sense()
finally:
    sys.path.pop(0)
"""
_HAS_ULAB = "try:\n import ulab\n print(True)\nexcept ImportError:\n print(False)"


@dataclass(frozen=True)
class Timing:
    shape: str
    form: str
    work: str
    microseconds: float  # a call
    garbage: int  # bytes a call
    ram: int  # bytes that opening the model took, with the add-ons that it loaded


@dataclass(frozen=True)
class Benchmark:
    port: str
    facts: Facts
    timings: list[Timing]
    too_large: list[str]  # the forms that the board had no RAM for


@dataclass(frozen=True)
class _Form:
    name: str
    file: tuple[str, bytes]
    imports: str
    opening: str
    learns: bool = False


def bench(
    model: ModelSource | None = None,
    port: str | None = None,
    progress: Callable[[str], None] | None = None,
) -> Benchmark:
    """Time each form of `model`, or of two standard shapes. The board's files stay as they are."""
    models = [open_model(model)] if model else list(map(untrained, STANDARD_SHAPES))
    with connect(port) as board:
        board.reset()
        result = Benchmark(board.port, board.facts(), [], [])
        clear_staging(board)
        try:
            board.exec(f"import os\nos.mkdir({STAGING!r})")
            sensing = helpers(integer_form(models[0]), compiled=True)
            for name, source in sources([*EVERY_FORM, *sensing, "timing", "with_ulab"]).items():
                _put(board, *package(name, source, result.facts.takes_mpy))
            for net in models:
                _time_forms(board, net, result, progress)
        finally:
            with suppress(OSError):  # the cable may be out
                board.reset()
                clear_staging(board)
    return result


def untrained(sizes: list[int]) -> micronn.Network:
    """A ReLU classifier with random weights, calibrated for readings from 0 to 100."""
    draw = random.Random(0).uniform
    xs = [[draw(0, 100) for _ in range(sizes[0])] for _ in range(20)]
    return micronn.Network(sizes).fit(xs, [0] * len(xs), steps=0)


def _time_forms(
    board: Board, net: Model, result: Benchmark, progress: Callable[[str], None] | None
) -> None:
    shape, integer = "-".join(map(str, net.sizes)), integer_form(net)
    rows = [row.tolist() for row in known_inputs(integer)[-3:]]
    answers = (net.labels or list(map(integer.predict, rows)))[:10]
    for form in _forms(net, result.facts, board.ask(_HAS_ULAB)):
        if progress:
            progress(f"Timing {shape}, {form.name}")
        _put(board, *form.file)
        board.reset()
        program = _RUN.format(
            staging=STAGING,
            imports=form.imports,
            opening=form.opening.format(x=rows[0]),
            x=rows[0],
            windowed=bool(Notes.of(net).window),
            answers=answers if form.learns else None,
        )
        try:
            lines = board.exec(program).splitlines()
        except ProgramError as error:
            if not error.cause.startswith("MemoryError"):
                raise
            result.too_large.append(f"{shape}, {form.name}")
        else:
            result.timings.extend(Timing(shape, form.name, *ast.literal_eval(row)) for row in lines)


def _forms(net: Model, facts: Facts, has_ulab: bool) -> Iterator[_Form]:
    loading = "import micronn", f"micronn.load('{STAGING}/model.unn')"
    learns = "step" not in net.activations
    if isinstance(net, micronn.Network):
        yield _Form("float", ("model.unn", model_bytes(net)), *loading, learns)
    for bits in [net.bits] if net.bits else [16, 8]:
        integer = integer_form(net, bits)
        saved = "model.unn", model_bytes(integer)
        yield _Form(f"{bits}-bit", saved, *loading, learns and bits == 16)
        module = package("compiled", compile_model(integer, safe_for(facts.mpy)), facts.takes_mpy)
        yield _Form(f"{bits}-bit compiled", module, "", "__import__('compiled')")
    if has_ulab and isinstance(net, micronn.Network):
        numbers = (w for rows, biases in net.get_weights() for row in [*rows, biases] for w in row)
        opening = f"with_ulab.Model('{STAGING}/weights', {net.sizes}, {net.activations}, {{x}})"
        yield _Form("ulab", ("weights", array("f", numbers).tobytes()), "import with_ulab", opening)


def _put(board: Board, name: str, data: bytes) -> None:
    board.put(f"{STAGING}/{name}", data)

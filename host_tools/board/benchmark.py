"""`micronn bench`: every form of a model, timed on a board."""

import ast
import random
from array import array
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

import micronn
from host_tools.board import patterns
from host_tools.board.graph_footprint import builds
from host_tools.board.graph_verification import patience
from host_tools.board.installation import STAGING, clear_staging
from host_tools.board.link import Board, Facts, ProgramError, connect
from host_tools.board.package import EVERY_FORM, helpers, must_compile_kernels, package, sources
from host_tools.board.payloads import check_weights_file, for_modules
from host_tools.board.verification import known_inputs
from host_tools.compiler.lowering.entrance import code_type
from host_tools.compiler.module import compile_model
from host_tools.compiler.program import MOST_INPUTS
from host_tools.compiler.targets.architectures import safe_for
from host_tools.graph.model import GraphModel, as_rows
from host_tools.graph.tensors import Reals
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
_OPEN_GRAPH = """
import sys
sys.path.insert(0, {staging!r})
try:
    import graph_timing
    graph_timing.open_model("compiled", "{staging}/codes", {scales}, {zeros})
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
    fills_heap: bool  # whether the garbage is more than that, as there was no more room for it


@dataclass(frozen=True)
class Benchmark:
    port: str
    facts: Facts
    timings: list[Timing]
    too_large: list[str]  # the forms, or a graph's ways in, that the board had no RAM for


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
    *,
    x: ArrayLike | None = None,
    weights_file: bool | None = None,
) -> Benchmark:
    """Time each form of `model`, or of two standard shapes. The board's files stay as they are.

    `x` is the input, on which a graph's time depends; by default it is noise. A graph is timed in
    the one form that `deploy` would send, given the same `weights_file`.
    """
    if x is not None and not model:
        raise ValueError("an input is for a model: name the model too")
    models = [open_model(model)] if model else list(map(untrained, STANDARD_SHAPES))
    check_weights_file(models[0], weights_file)
    integer = integer_form(models[0])
    row = None if x is None else as_rows([x], integer.sizes[0], "input")[0].astype(float)
    show = progress or (lambda _: None)
    with connect(port) as board:
        board.reset()
        result = Benchmark(board.port, board.facts(), [], [])
        clear_staging(board)
        try:
            board.exec(f"import os\nos.mkdir({STAGING!r})")
            if isinstance(integer, GraphModel):
                _put_modules(board, result.facts, ["timing", "graph_timing"])
                _time_graph(board, integer, row, weights_file, result, show)
            else:
                sensing = helpers(integer, compiled=True)
                _put_modules(board, result.facts, [*EVERY_FORM, *sensing, "timing", "with_ulab"])
                for net in models:
                    _time_forms(board, net, row, result, show)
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
    board: Board, net: Model, x: Reals | None, result: Benchmark, show: Callable[[str], None]
) -> None:
    shape, integer = "-".join(map(str, net.sizes)), integer_form(net)
    rows = [row.tolist() for row in known_inputs(integer)[-3:]]
    answers = (net.labels or list(map(integer.predict, rows)))[:10]
    given = rows[0] if x is None else x.round().astype(int).tolist()
    for form in _forms(net, result.facts, board.ask(_HAS_ULAB)):
        show(f"Timing {shape}, {form.name}")
        _put(board, *form.file)
        board.reset()
        program = _RUN.format(
            staging=STAGING,
            imports=form.imports,
            opening=form.opening.format(x=given),
            x=given,
            windowed=bool(Notes.of(net).window),
            answers=answers if form.learns else None,
        )
        _time(board, program, shape, form.name, result)


def _time_graph(
    board: Board,
    model: GraphModel,
    x: Reals | None,
    weights_file: bool | None,
    result: Benchmark,
    show: Callable[[str], None],
) -> None:
    shape = f"{'x'.join(map(str, model.graph.input.shape))} to {model.sizes[1]}"
    noise = partial(patterns.real_patterns, model, 1)
    readings = patterns.repeated(model, board.meanwhile(noise))[0] if x is None else x
    kind = code_type(patterns.quantiser(model).output.codes)
    _put(board, "codes", patterns.codes_of(model, readings).astype(f"<{kind.value}").tobytes())
    board.patience = 2 * patience(model)
    form = _open_graph(board, model, weights_file, result.facts, show)
    if not form:
        result.too_large.append(f"{shape}, {model.bits}-bit compiled")
        return
    for method, given in _ways_in(model, x):
        show(f"Timing {method}({given})")
        program = f"graph_timing.run({method!r}, {given!r})"
        _time(board, program, shape, form, result, f", {method}({given})")


def _open_graph(
    board: Board,
    model: GraphModel,
    weights_file: bool | None,
    facts: Facts,
    show: Callable[[str], None],
) -> str | None:
    """Open the first build that fits, and return the name of its form."""
    scales, zeros = (tuple(each.tolist()) for each in patterns.scales_and_zeros(model))
    targets = [for_modules(board, facts)]
    targets += [facts.without_emitter] * must_compile_kernels(facts.takes_mpy)
    for build in (b for t in targets for b in builds(board, t, model, "compiled", weights_file)):
        if build.ram > facts.free_ram:
            continue
        for file in build.files:
            show(f"Sending {file.name}")
            _put(board, file.name, file.data)
        board.reset()
        try:
            board.exec(_OPEN_GRAPH.format(staging=STAGING, scales=scales, zeros=zeros))
        except ProgramError as error:
            if not error.is_out_of_ram and not build.files[-1].is_source:
                raise
            board.reset()
            for file in build.files:  # source would hide the next one's .mpy
                board.exec(f"import os\nos.remove('{STAGING}/{file.name}')")
        else:
            form = f"{model.bits}-bit compiled" + " to bytecode" * (not build.is_native)
            return form + ", weights in a file" * bool(build.weights_file)
    return None


def _ways_in(model: GraphModel, x: Reals | None) -> list[tuple[str, str]]:
    """(method, kind of input), for each kind that can hold `x`."""
    is_whole = x is None or np.array_equal(x, x.round())
    kinds = ["bytes"] * (x is None or np.array_equal(x, x.round().clip(0, 255)))
    kinds += ["inputs"] * (is_whole and model.sizes[0] <= MOST_INPUTS) + ["integers"] * is_whole
    ways = [(method, "codes") for method in ("predict", "forward_fixed", "forward")]
    return ways + [("predict", kind) for kind in [*kinds, "floats", "array of floats"]]


def _time(
    board: Board, program: str, shape: str, form: str, result: Benchmark, work: str = ""
) -> None:
    try:
        lines = board.exec(program).splitlines()
    except ProgramError as error:
        if not error.is_out_of_ram:
            raise
        result.too_large.append(f"{shape}, {form}{work}")
    else:
        result.timings.extend(Timing(shape, form, *ast.literal_eval(row)) for row in lines)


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


def _put_modules(board: Board, facts: Facts, modules: list[str]) -> None:
    for name, source in sources(modules).items():
        _put(board, *package(name, source, facts.takes_mpy))


def _put(board: Board, name: str, data: bytes) -> None:
    board.put(f"{STAGING}/{name}", data)

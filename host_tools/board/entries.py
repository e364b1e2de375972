"""The entries of each form of a model that `bench` times, as programs for a board."""

from dataclasses import dataclass, field, replace

import numpy as np

from host_tools.board import patterns
from host_tools.board.installation import File
from host_tools.board.staging import STAGING
from host_tools.board.verification import input_ranges, known_inputs
from host_tools.compiler.lowering.entrance import code_type
from host_tools.compiler.program import MOST_INPUTS
from host_tools.graph.model import GraphModel
from host_tools.graph.tensors import Reals
from host_tools.models import Model, integer_form
from host_tools.notes import Notes
from host_tools.transfer import Transfer
from micronn_integer import IntegerNetwork

_SAMPLE_FILE = "sample"
_MOST_ANSWERS = 10
_ONE_GESTURE = """\
sensor.window.begin()
sensor.push(reading.values)
sensor.window.fits = sensor.window.finish()
"""

# For each kind of input: what makes it of a timing.Sample, and what a user's program would pass.
GIVEN = {
    "codes": ("", "model.codes"),
    "features": ("x = model.features(model.codes)", "x"),
    "inputs": ("{0}.wholes_in(model.inputs)", "model.inputs"),
    "bytes": ("x = {0}.octets()", "x"),
    "integers": ("x = {0}.wholes_in([0] * {0}.count)", "x"),
    'array("i")': ("x = {0}.wholes_in({0}.array('i'))", "x"),
    "floats": ("x = {0}.floats_in([0] * {0}.count)", "x"),
    'array("f")': ("x = {0}.floats_in({0}.array('f'))", "x"),
    "": ("", ""),
}
_OF_ANY_FORM = ["integers", "floats", 'array("f")']


@dataclass(frozen=True)
class Entry:
    """A method with one kind of input."""

    method: str
    given: str
    answers: list[object] | None = None  # for `learn`

    def __str__(self) -> str:
        return f"{self.method}({self.given})"

    @property
    def program(self) -> str:
        """Prints what timing.report does."""
        is_sensors = self.method.startswith("sensor.")
        making, x = GIVEN[self.given]
        making = making.format("reading" if is_sensors else "sample")
        function = self.method if is_sensors else f"model.{self.method}"
        works = f"lambda: {function}({x})"
        if self.answers:
            works = f"(lambda y: lambda: {function}({x}, y))(y) for y in {self.answers!a}"
        return f"{making}\ntiming.report([{works}])"


@dataclass(frozen=True)
class Plan:
    """What to time, once the board has `model` and the module `timing`."""

    shape: str
    entries: list[Entry]
    files: list[File] = field(default_factory=list)
    opening: str = ""  # whose RAM counts with the model's
    setup: str = ""


def sample(net: Model, x: Reals | None) -> Reals:
    """`x`, or else readings within the network's range that are not whole."""
    if x is not None:
        return x
    integer = integer_form(net)
    return np.clip(np.add(known_inputs(integer)[-3], 0.25), *np.transpose(input_ranges(integer)))


def of_network(net: Model, x: Reals | None, compiled: bool = False) -> Plan:
    """Each method from each kind of input."""
    kinds = ["inputs"] * bool(net.bits) + _OF_ANY_FORM
    methods = ["predict", *["forward_fixed"] * bool(net.bits), "forward"]
    entries = [Entry(method, kind) for method in methods for kind in kinds]
    if not compiled and net.bits != 8 and "step" not in net.activations:
        entries += [Entry("learn", kind, _answers(integer_form(net))) for kind in kinds]
    plan = Plan(
        shape="-".join(map(str, net.sizes)),
        entries=entries,
        files=[File(_SAMPLE_FILE, sample(net, x).astype("<f4").tobytes())],
        setup=f"sample = timing.read_floats('{STAGING}/{_SAMPLE_FILE}', {net.sizes[0]})\n",
    )
    notes = Notes.of(net)
    plan = _with_sound(plan, notes)
    return _with_window(plan, notes) if net.bits and notes.is_streamed else plan


def of_learner(net: IntegerNetwork, x: Reals | None) -> Plan:
    """`predict` and `learn`, for a compiled one."""
    plan = of_network(net, x)
    entries = [entry for entry in plan.entries if entry.method in ("predict", "learn")]
    return replace(plan, entries=entries)


def _answers(net: IntegerNetwork) -> list[object]:
    """They disagree, so that the error never dies away and lets a step skip its work."""
    answers = net.labels or [net.predict(row) for row in known_inputs(net)[-3:]]
    return list(answers[:_MOST_ANSWERS])


def _with_window(plan: Plan, notes: Notes) -> Plan:
    reading = [(centre + 37.25) / 2**zoom for centre, zoom in notes.scales]
    filling = _ONE_GESTURE if notes.gesture else "timing.push_noise(sensor)\n"
    pushes = [Entry("sensor.push", kind) for kind in [*_OF_ANY_FORM, 'array("i")']]
    return replace(
        plan,
        entries=[*plan.entries, Entry("sensor.predict", ""), *pushes],
        opening="import micronn_sense\nsensor = micronn_sense.Sensor(model)\n",
        setup=f"{plan.setup}reading = timing.Sample({reading})\n{filling}",
    )


def _with_sound(plan: Plan, notes: Notes) -> Plan:
    """A push is of one hop's 16-bit samples, so it has a frame's work, but no prediction."""
    if not notes.sound:
        return plan
    noise = f"bytes(i * i * 7919 % 251 for i in range({2 * notes.front_end['hop']}))"
    return replace(
        plan,
        entries=[*plan.entries, Entry("spectrum", ""), Entry("sensor.push", "bytes")],
        opening="import micronn_sense\nsensor = micronn_sense.Sensor(model)\n",
        setup=f"{plan.setup}sensor.window.judge = None\nreading = timing.Sample({noise})\n"
        "for _ in range(8):\n    sensor.push(reading.values)\n",
    )


def of_ulab(net: Model, x: Reals | None) -> Plan:
    return replace(of_network(net, x), entries=[Entry("predict", "floats")])


def of_graph(model: GraphModel, x: Reals | None) -> Plan:
    """A graph may be slow, so only `predict` gets each kind of input that can hold `x`."""
    is_whole = x is None or np.array_equal(x, x.round())
    kinds = ["bytes"] * (x is None or np.array_equal(x, x.round().clip(0, 255)))
    kinds += ["inputs"] * (is_whole and model.sizes[0] <= MOST_INPUTS) + ["integers"] * is_whole
    entries = [Entry(method, "codes") for method in ("predict", "forward_fixed", "forward")]
    entries += [Entry("predict", kind) for kind in [*kinds, "floats", 'array("f")']]

    limits = patterns.reading_limits(model, model.sizes[0])
    readings = np.random.default_rng(0).uniform(*limits) if x is None else x
    kind = code_type(patterns.quantiser(model).output.codes)
    codes = patterns.codes_of(model, readings).astype(f"<{kind.value}")
    scales, zeros = (tuple(each.tolist()) for each in patterns.scales_and_zeros(model))
    plan = Plan(
        shape=f"{'x'.join(map(str, model.graph.input.shape))} to {model.sizes[1]}",
        entries=entries,
        files=[File(_SAMPLE_FILE, codes.tobytes())],
        setup=f"sample = timing.read('{STAGING}/{_SAMPLE_FILE}', model.codes, {scales}, {zeros})\n",
    )
    return _with_sound(plan, Notes.of(model))


def of_transfer(model: Transfer, graph: Plan) -> Plan:
    """From the input of its `graph`, and from that input's features."""
    answers = _answers(model.head)
    entries = [Entry("predict", "codes"), Entry("learn", "codes", answers)]
    entries += [Entry("predict_features", "features"), Entry("learn_features", "features", answers)]
    return replace(graph, entries=entries)

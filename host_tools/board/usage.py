"""The lines that `deploy` prints, to show how a program uses the model."""

import math
from textwrap import indent

from host_tools.board.patterns import quantiser, scales_and_zeros
from host_tools.board.verification import input_ranges
from host_tools.channels import Frame, lengths
from host_tools.compiler.program import MOST_INPUTS
from host_tools.graph.model import GraphModel
from host_tools.notes import Notes
from host_tools.pixels import not_bytes
from micronn_integer import IntegerNetwork

_MOST_INPUTS_SHOWN = 8


def usage(model: IntegerNetwork | GraphModel) -> str:
    """Code that gets an answer from the variable `model`."""
    warning = "".join(f"# {line}\n" for line in not_bytes(model))
    return warning + (_of_graph(model) if isinstance(model, GraphModel) else _of_network(model))


def _of_network(model: IntegerNetwork) -> str:
    notes = Notes.of(model)
    readings = f"readings = {_example(model, notes)}\n"
    if notes.window or notes.modes:
        opening = "import micronn_sense\nsensor = micronn_sense.Sensor(model)\n"
        turn = f"{readings}if sensor.push(readings):\n    print(sensor.predict())\n"
        return f"{opening}for _ in range({notes.window or 1}):\n{indent(turn, '    ')}"
    if notes.words:
        opening = "import micronn_words\nwords = micronn_words.Words(model)\n"
        return f"{opening}{readings}print(model.predict(words.encode(readings)))\n"
    return f"{readings}print(model.predict(readings))\n"


def _of_graph(model: GraphModel) -> str:
    shape, order = " x ".join(map(str, model.shape)), _order(model.shape)
    if model.sizes[0] <= MOST_INPUTS:
        remark = f"  # {shape}, {order}" * (len(model.shape) > 1)
        readings = _example(model, Notes(columns=Notes.of(model).columns))
        return f"readings = {readings}{remark}\nprint(model.predict(readings))\n"
    (scale, *others), (zero, *_) = scales_and_zeros(model)
    if others:  # a list of so many would seldom fit
        readings = f"bytearray({model.sizes[0]})  # or any sequence: {shape}, {order}"
        return f"readings = {readings}\nprint(model.predict(readings))\n"
    coding = quantiser(model).output.codes
    code = "reading" if scale == 1 else f"round(reading / {scale:.7g})"
    code += f" {'-' if zero < 0 else '+'} {abs(zero)}" * bool(zero)
    return (
        f"# predict takes any sequence of {shape} readings, {order}, such as a bytearray.\n"
        "# It is quickest, and takes no more RAM, to fill model.codes with\n"
        f"# {code}, kept from {coding.low} to {coding.high}.\n"
        "print(model.predict(model.codes))\n"
    )


def _order(shape: list[int]) -> str:
    if len(lengths(shape)) < 3:
        return "row by row"
    frame = Frame.of(shape)
    return "pixel by pixel" if frame and not frame.has_planes else "plane by plane"


def _example(model: IntegerNetwork | GraphModel, notes: Notes) -> str:
    count = notes.readings(model)
    if not notes.words and (count > _MOST_INPUTS_SHOWN or notes.window):
        example = f"[0] * {count}"
    else:
        ranges, values, place = input_ranges(model), [], 0
        for words in notes.words or [[]] * count:
            values.append(ascii(words[0]) if words else _roughly(*ranges[place]))
            place += len(words) or 1
        example = f"[{', '.join(values)}]"
    if notes.columns and count <= _MOST_INPUTS_SHOWN:
        example += "  # " + ", ".join(ascii(column)[1:-1] for column in notes.columns)
    return example


def _roughly(low: float, high: float) -> str:
    """The middle of a range, to no more digits than its width deserves."""
    return f"{round((low + high) / 2, 1 - math.floor(math.log10(high - low))):.12g}"

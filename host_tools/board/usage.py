"""The lines that `deploy` prints, to show how a program uses the model."""

import math
from textwrap import indent

from host_tools.board.patterns import quantiser, scales_and_zeros
from host_tools.board.verification import input_ranges
from host_tools.channels import Frame, lengths
from host_tools.compiler.program import MOST_INPUTS
from host_tools.graph.model import GraphModel
from host_tools.learners import BoardModel, room_in, stored_in
from host_tools.notes import Notes
from host_tools.pixels import not_bytes
from host_tools.transfer import Transfer
from micronn_integer import IntegerNetwork

_MOST_INPUTS_SHOWN = 8
_ADDING = "# model.add_class(label) adds a class. Teach it through micronn_replay.Replay(model)"
_UNFILLED = ",\n# once that has a sample of each older class: deploy --replay DATA gives it those"


def usage(model: BoardModel, checkpoint: str | None = None) -> str:
    """Code that gets an answer from the variable `model`, and teaches a compiled learner."""
    first, last = (model.frozen, model.head) if isinstance(model, Transfer) else (model, model)
    warning = "".join(f"# {line}\n" for line in not_bytes(first))
    lines, x = _of_graph(first) if isinstance(first, GraphModel) else _of_network(first)
    if (notes := Notes.of(first)).sound:
        return _of_sound(notes.front_end["rate"], checkpoint) + _adding(last)
    if not checkpoint:
        return warning + lines + _adding(last)
    return (
        f"model.restore({checkpoint!a})  # what it has learnt so far\n{warning}{lines}"
        f"right_answer = model.predict({x})  # put your own here\n"
        f"model.learn({x}, right_answer)\n{_adding(last)}"
        f"model.save({checkpoint!a})\n"
    )


def _adding(model: IntegerNetwork | GraphModel) -> str:
    if not room_in(model):
        return ""
    is_filled = min(stored_in(model).values(), default=0)
    return f"{_ADDING}{'' if is_filled else _UNFILLED}.\n"


def _of_sound(rate: int, checkpoint: str | None) -> str:
    restoring = f"model.restore({checkpoint!a})  # what it has learnt so far\n" * bool(checkpoint)
    learning = f"    # model.learn(sensor.features(), right_answer); model.save({checkpoint!a})\n"
    return (
        f"{restoring}import micronn_sense\n"
        "sensor = micronn_sense.Sensor(model, bits=16)  # the bits that I2S was given\n"
        f"block = bytearray(1024)  # for each I2S.readinto, in mono at {rate} Hz\n"
        f"if sensor.push(block):\n    print(sensor.predict())\n{learning * bool(checkpoint)}"
    )


def _of_network(model: IntegerNetwork) -> tuple[str, str]:
    """The lines, and the expression for the model's input once they have run."""
    notes = Notes.of(model)
    readings = f"readings = {_example(model, notes)}\n"
    if notes.is_streamed or notes.modes:
        opening = "import micronn_sense\nsensor = micronn_sense.Sensor(model)\n"
        turn = f"{readings}if sensor.push(readings):\n    print(sensor.predict())\n"
        if notes.gesture:
            remark = "# Push each reading. Once a gesture is answered, model.inputs holds it.\n"
            return opening + remark + turn, "model.inputs"
        loop = f"for _ in range({notes.window or 1}):\n{indent(turn, '    ')}"
        return opening + loop, "sensor.features()"
    if notes.words:
        opening = "import micronn_words\nwords = micronn_words.Words(model)\n"
        return _predicting(opening + readings, "words.encode(readings)")
    return _predicting(readings)


def _predicting(lines: str, x: str = "readings") -> tuple[str, str]:
    return f"{lines}print(model.predict({x}))\n", x


def _of_graph(model: GraphModel) -> tuple[str, str]:
    shape, order = " x ".join(map(str, model.shape)), _order(model.shape)
    if model.sizes[0] <= MOST_INPUTS:
        remark = f"  # {shape}, {order}" * (len(model.shape) > 1)
        readings = _example(model, Notes(columns=Notes.of(model).columns))
        return _predicting(f"readings = {readings}{remark}\n")
    (scale, *others), (zero, *_) = scales_and_zeros(model)
    if others:  # a list of so many would seldom fit
        readings = f"bytearray({model.sizes[0]})  # or any sequence: {shape}, {order}"
        return _predicting(f"readings = {readings}\n")
    coding = quantiser(model).output.codes
    code = "reading" if scale == 1 else f"round(reading / {scale:.7g})"
    code += f" {'-' if zero < 0 else '+'} {abs(zero)}" * bool(zero)
    return _predicting(
        f"# predict takes any sequence of {shape} readings, {order}, such as a bytearray.\n"
        "# It is quickest, and takes no more RAM, to fill model.codes with\n"
        f"# {code}, kept from {coding.low} to {coding.high}.\n",
        "model.codes",
    )


def _order(shape: list[int]) -> str:
    if len(lengths(shape)) < 3:
        return "row by row"
    frame = Frame.of(shape)
    return "pixel by pixel" if frame and not frame.has_planes else "plane by plane"


def _example(model: IntegerNetwork | GraphModel, notes: Notes) -> str:
    count = notes.readings(model)
    if not notes.words and (count > _MOST_INPUTS_SHOWN or notes.is_streamed):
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

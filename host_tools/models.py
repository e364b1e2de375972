"""Opening and saving models, and turning them into the integer form."""

import hashlib
from array import array
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast

import micronn
from host_tools.files import replacing
from host_tools.graph import file as graph_file
from host_tools.graph.inputs import input_ends
from host_tools.graph.model import GraphModel
from host_tools.graph.operations import Quantise
from host_tools.graph.overflow import check_for_a_board
from host_tools.notes import Notes
from micronn_integer import IntegerNetwork
from micronn_quantize import ALLOWED_LOSS, best_form
from micronn_ranges import set_limits

Model = micronn.Network | IntegerNetwork
AnyModel = Model | GraphModel
ModelSource = AnyModel | str | Path

# The far rows may be a rare class, so leaving them out of calibration would only hide the loss.
REMEDY_FOR_A_GRAPH = (
    "clip or compress any readings that are far larger than the rest, and train again with those"
)


def load(path: str | Path) -> Any:
    """Read a .unn file of any form: a Network, an IntegerNetwork or a graph model."""
    with suppress(OSError), open(path, "rb") as file:  # the engine knows of spare files
        if file.read(len(graph_file.START)) == graph_file.START:
            return GraphModel.from_bytes(graph_file.START + file.read(), path)
    return micronn.load(path)


def open_model(source: ModelSource) -> Any:
    """The model in a .unn file, or the model itself."""
    model = load(source) if isinstance(source, str | Path) else source
    if isinstance(model, micronn.Network) and model.ranges and not model.limits:
        set_limits(model)  # which a file of format 1 lacks
    return model


def integer_form(source: ModelSource, bits: int | None = None) -> Any:
    """An IntegerNetwork, of 16 bits unless told otherwise, or an integer graph.

    An integer model stays as it is.
    """
    if bits not in (None, 8, 16):
        raise ValueError(f"bits must be 8 or 16, not {bits}")
    model = open_model(source)
    if isinstance(model, GraphModel):
        return model.integer_form(bits)
    if model.bits:
        if bits not in (None, model.bits):
            raise ValueError(
                f"the model is already in {model.bits}-bit integers and cannot become {bits}-bit: "
                "start from its float form, or leave out --bits"
            )
        return model
    if not model.ranges:
        raise ValueError(
            "the model has not seen the sample inputs that quantising needs: "
            "import it with --calibrate DATA.csv, or call its calibrate(xs)"
        )
    return best_form(model, bits or 16)[0]


def faithful_form(source: ModelSource, bits: int | None = None) -> Any:
    """As `integer_form`, but refuses to lose over a point of accuracy, or 1% of a range."""
    model = open_model(source)
    integer = integer_form(model, bits)
    if isinstance(integer, GraphModel):
        check_for_a_board(integer.graph)
    if model.bits:
        return integer
    loss, is_measured = loss_of(model, integer.bits)
    if loss <= ALLOWED_LOSS:
        return integer
    if integer.bits == 8 and loss_of(model, 16)[0] <= ALLOWED_LOSS:
        advice = "16 bits keep it, so leave out --bits"
    elif isinstance(model, GraphModel):
        advice = REMEDY_FOR_A_GRAPH
    else:  # a board's floats have 24 bits, and so do the finest outputs
        advice = "take any large offset or shared part off the readings, and train again"
    if not is_measured:
        advice += "; or measure the loss on your data, with host_tools.calibrate(model, data)"
    verb = "lose" if is_measured else "are estimated to lose"
    raise ValueError(f"{integer.bits} bits {verb} {described_loss(model, loss)}: {advice}")


def loss_of(net: Any, bits: int) -> tuple[float, bool]:
    """What a width loses, and whether that was measured on data and not just estimated."""
    if isinstance(net, GraphModel) and net.calibration:
        return net.calibration.form(bits).loss, True
    notes = Notes.of(net)
    if len(notes.losses) == 2 and notes.measured == digest_of(net):
        return notes.losses[bits == 16], True
    return best_form(net, bits)[1], False


def described_loss(model: AnyModel, loss: float) -> str:
    if model.labels:
        return f"{100 * min(loss, 1):.1f} points of accuracy"
    return f"{loss:.2%} of the outputs' range"


def digest_of(net: micronn.Network) -> str:
    """Tells whether a network is still the one that was measured."""
    numbers = array("d", [number for part in net.parts() for number in part])
    return hashlib.sha256(numbers).hexdigest()[:8]


def gives_chances(model: AnyModel) -> bool:
    """Whether it ends in a softmax or a sigmoid."""
    if isinstance(model, GraphModel):
        return model.gives_chances
    return model.activations[-1] in ("softmax", "sigmoid")


def input_shape(model: AnyModel) -> list[int]:
    """Of one sample, as far as it is known."""
    if isinstance(model, GraphModel):
        return model.shape
    return Notes.of(model).shape_of(model.sizes[0]) or model.sizes[:1]


def input_limits(model: IntegerNetwork | GraphModel, share: float = 1) -> list[tuple[float, float]]:
    """For each input, the (low, high) at which it saturates, or that `share` of the way there."""
    if isinstance(model, GraphModel):
        lows, highs = input_ends(cast(Quantise, model.graph.operations[0]))
        beyond = (share - 1) / 2 * (highs - lows)
        return list(zip((lows - beyond).tolist(), (highs + beyond).tolist(), strict=True))
    layer = model.input_layer
    reaches = [(layer.high >> spare) * share for spare in model.spare_bits(layer)]
    scaling = zip(layer.slots_in(model.offsets), reaches, layer.slots_in(model.shifts), strict=True)
    return [((at - reach) / 2**zoom, (at + reach) / 2**zoom) for at, reach, zoom in scaling]


def save_model(model: AnyModel, output: str | Path) -> None:
    with replacing(output) as temporary:
        model.save(temporary)


def model_bytes(model: AnyModel) -> bytes:
    """The contents of the model's .unn file."""
    if isinstance(model, GraphModel):
        return model.to_bytes()
    with TemporaryDirectory() as folder:
        path = Path(folder, "model.unn")
        model.save(path)
        return path.read_bytes()

"""Opening and saving models, and turning them into the integer form."""

from pathlib import Path
from tempfile import TemporaryDirectory

import micronn
from host_tools.files import replacing
from micronn_integer import IntegerNetwork

Model = micronn.Network | IntegerNetwork
ModelSource = Model | str | Path


def open_model(source: ModelSource) -> Model:
    """The model in a .unn file, or the model itself."""
    return micronn.load(source) if isinstance(source, str | Path) else source


def integer_form(source: ModelSource, bits: int | None = None) -> IntegerNetwork:
    """A float model quantised, to 16 bits unless told otherwise, or an integer model as it is."""
    if bits not in (None, 8, 16):
        raise ValueError(f"bits must be 8 or 16, not {bits}")
    model = open_model(source)
    if isinstance(model, IntegerNetwork):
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
    return model.quantize(bits=bits or 16)


def input_limits(model: IntegerNetwork, share: float = 1) -> list[tuple[float, float]]:
    """For each input, the (low, high) at which it saturates, or that `share` of the way there."""
    layer = model.input_layer
    reach = layer.high * share
    windows = zip(layer.slots_in(model.offsets), layer.slots_in(model.shifts), strict=True)
    return [((centre - reach) / 2**zoom, (centre + reach) / 2**zoom) for centre, zoom in windows]


def save_model(model: Model, output: str | Path) -> None:
    with replacing(output) as temporary:
        model.save(temporary)


def model_bytes(model: Model) -> bytes:
    """The contents of the model's .unn file."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "model.unn")
        model.save(path)
        return path.read_bytes()

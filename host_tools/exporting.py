"""Opening models, turning them into the integer form and writing them."""

from pathlib import Path

import micronn
from host_tools.compiler import compile_model
from host_tools.files import replacing
from host_tools.packaging import compile_mpy

Model = micronn.Network | micronn.IntegerNetwork
ModelSource = Model | str | Path


def open_model(source: ModelSource) -> Model:
    """The model in a .unn file, or the model itself."""
    return micronn.load(source) if isinstance(source, str | Path) else source


def integer_form(source: ModelSource, bits: int | None = None) -> micronn.IntegerNetwork:
    """A float model quantised, to 16 bits unless told otherwise, or an integer model as it is."""
    if bits not in (None, 8, 16):
        raise ValueError(f"bits must be 8 or 16, not {bits}")
    model = open_model(source)
    if isinstance(model, micronn.IntegerNetwork):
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


def input_limits(model: micronn.IntegerNetwork, share: float = 1) -> list[tuple[float, float]]:
    """For each input, the (low, high) at which it saturates, or that `share` of the way there."""
    reach = model._layers[0][4] * share
    windows = zip(model._offsets[: model.sizes[0]], model._shifts, strict=False)
    return [((centre - reach) / 2**zoom, (centre + reach) / 2**zoom) for centre, zoom in windows]


def export(
    model: ModelSource, output: str | Path, bits: int | None = None, arch: str | None = None
) -> micronn.IntegerNetwork:
    """Write the integer form of a model to `output`, and return it.

    A .unn file is for the engine. A .py or .mpy file is a compiled module, for the processor that
    mpy-cross calls `arch`, or else in portable Python.
    """
    check_output(output, (".unn", ".py", ".mpy"), model)
    suffix = Path(output).suffix.lower()
    if suffix == ".unn" and arch is not None:
        raise ValueError("a .unn file suits every board: --arch is for a .py or .mpy file")
    if suffix != ".unn" and not Path(output).stem.isidentifier():
        raise ValueError(f"cannot write {output}: `import` needs letters, digits and _ in its name")
    integer = integer_form(model, bits)
    if suffix == ".unn":
        save_model(integer, output)
        return integer
    source = compile_model(integer, arch)
    data = compile_mpy("model", source, arch) if suffix == ".mpy" else source.encode()
    with replacing(output) as temporary:
        temporary.write_bytes(data)
    return integer


def save_model(model: Model, output: str | Path) -> None:
    with replacing(output) as temporary:
        model.save(temporary)


def check_output(output: str | Path, suffixes: tuple[str, ...], *sources: object) -> None:
    """Refuse, before any work, an output that cannot be written or would replace a source file."""
    output = Path(output)
    for source in sources:
        if isinstance(source, str | Path) and output.exists() and output.samefile(source):
            raise ValueError(f"cannot write {output}: that would replace the input")
    if output.suffix.lower() not in suffixes:
        raise ValueError(f"cannot write {output}: its name must end in {' or '.join(suffixes)}")
    if output.is_dir():
        raise IsADirectoryError(f"cannot write {output}: it is a folder")
    if not output.parent.is_dir():
        raise FileNotFoundError(f"cannot write {output}: there is no folder {output.parent}")

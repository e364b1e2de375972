"""What the module of a sound model has beside the model: its front end."""

from itertools import accumulate

from host_tools.compiler import literals
from host_tools.compiler.code import Type
from host_tools.compiler.lowering.spectrum import Spectrum
from host_tools.compiler.program import Constants
from host_tools.compiler.renaming import renamed
from host_tools.compiler.targets.target import ALIGNED, Target
from host_tools.notes import Notes
from host_tools.sound.design import design_of
from host_tools.sound.front_end import FrontEnd

_SPECTRUM = """\
_sound_weights = {weights}
_sound_table = {table}
_sound_words = {words}
_sound_samples = array("h", bytes({sample_bytes}))  # with zeros after the frame
samples = memoryview(_sound_samples)[:{frame}]
_sound_features = memoryview(_sound_words)[:{width}]


def spectrum():
    _spectrum({leading}{arena}, _sound_weights, _sound_table, _sound_samples)
    return _sound_features
"""
_OWN_NAMES = {"_is_odd": "_sound_is_odd", "_aligned": "_sound_aligned"}


def front_end_parts(model: object, target: Target) -> list[str]:
    """What to add to the model's module: nothing, unless it has a front end."""
    if not (fields := Notes.of(model).front_end):
        return []
    front_end = FrontEnd(**fields)
    spectrum = Spectrum(design_of(front_end))
    step = spectrum.step()
    constants = Constants.of(step)
    *starts, size = accumulate((4 * buffer.count for buffer in spectrum.buffers), initial=0)
    offsets = constants.offsets | dict(zip(spectrum.buffers, starts, strict=True))
    routine = target.step("_spectrum", step.body, offsets)

    is_native = target.machine.has_pointers
    weights, table = (literals.of_bytes(data) for data in (constants.weights, constants.table))
    data = _SPECTRUM.format(
        weights="_aligned" * is_native + f"(\n{literals.indent(weights)}\n)",
        table="_aligned" + literals.bracketed([table])
        if is_native
        else "array" + literals.bracketed(['"i"', table]),
        words=literals.scratch(size, Type.I32),
        sample_bytes=2 * front_end.fft,
        frame=front_end.frame,
        width=front_end.width,
        leading=routine.leading,
        arena="_sound_words" if is_native else "_sound_arena",
    )
    helpers = [target.is_odd(4), ALIGNED] if is_native else []
    arena = [] if is_native else ["_sound_arena = 0, 0, _sound_words\n"]
    return [renamed(part, _OWN_NAMES) for part in (*helpers, routine.text, data, *arena)]

"""A graph that learns, as one module: its frozen layers, then its head as a compiled learner."""

from dataclasses import replace

from host_tools.compiler.graph_module import Compiled, GraphModule
from host_tools.compiler.module import compile_model
from host_tools.compiler.renaming import defined_names, renamed
from host_tools.compiler.targets import architectures
from host_tools.transfer import Transfer

_OPENING = """\
# A graph of {inputs} to {outputs} numbers whose last layer learns, compiled by micronn {purpose}.
#
# predict(x) gives the answer, forward(x, out=None) every output, and learn(x, y) takes a lesson.
# x is any sequence of {inputs} numbers, or else `codes`, which holds the input as the model
# quantises it. features(x) gives what the last layer reads, for learn_features and
# predict_features. save(path) and restore(path) keep what it has learnt.

"""

# The head's own public functions take features, and the module's take x.
_OF_THE_HEAD = {
    "inputs": "_head_inputs",
    "learn": "learn_features",
    "predict": "predict_features",
    "forward": "_forward_features",
    "forward_fixed": "_forward_fixed_features",
}

# The head runs within `_entry`, so that no interrupt can change its features first. For the same
# reason, it does not read them from the array that `features` hands out.
_ENTRIES = """\
feature_bits = {feature_bits}  # by which a replay store packs them


def features(x):
    return _entry(x, _fixed, _outputs)


def _then_learn(y):
    return learn_features(_fixed(_head_inputs), y)


def learn(x, y):
    return _entry(x, _then_learn, y)


def _then_call(function):
    return function(_fixed(_head_inputs))


def predict(x):
    return _entry(x, _then_call, predict_features)


def forward_fixed(x):
    return _entry(x, _then_call, _forward_fixed_features)


def _then_forward(out):
    return _forward_features(_fixed(_head_inputs), out)


def forward(x, out=None):
    return _entry(x, _then_forward, out)
"""


def compile_transfer(
    model: Transfer, arch: str | None = None, weights_file: bool = False, *, for_mpy: bool = False
) -> Compiled:
    """The arguments are those of compile_graph. A file of weights has only the frozen layers'."""
    back_end = architectures.back_end(arch, for_mpy)
    frozen = GraphModule(model.frozen, back_end, weights_file)
    body = frozen.body()
    head = compile_model(model.head, arch, for_mpy=for_mpy, learn=True)
    head = renamed(_from_its_imports(head).replace(back_end.opening, "", 1), _OF_THE_HEAD)

    entries = _ENTRIES.format(feature_bits=model.feature_bits)

    # The head finds some of its globals by name, so those that clash give way in the frozen half.
    clashes = defined_names(body.source + entries) & defined_names(head)
    names = {name: f"{name}_frozen" for name in clashes}
    opening = _OPENING.format(
        inputs=model.frozen.sizes[0], outputs=model.head.sizes[1], purpose=back_end.purpose
    )
    source = "\n\n".join(
        [
            f"{opening}{frozen.imports}\n{renamed(body.source, names)}",
            f"# ---- The last layer\n\n{head}",
            f"# ---- The two together\n\n{renamed(entries, names)}",
        ]
    )
    numbers = sum(memoryview(part).nbytes for part in model.head.parts())
    values = 2 * 4 * model.head.slots  # its inputs and outputs, and its working copy of them
    return replace(body, source=source, buffers=body.buffers + numbers + values)


def _from_its_imports(source: str) -> str:
    """A module without its opening comment."""
    return source.partition("\n\n")[2]

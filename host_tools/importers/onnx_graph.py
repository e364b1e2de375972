"""Loading an ONNX file, and the exporters' idioms that are simpler to rewrite as nodes."""

from collections.abc import Iterator
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError
from onnx import NodeProto, TensorProto, external_data_helper, helper

from host_tools.importers.refusals import MAX_FILE_BYTES

SHARES = "Shares"  # no operator of ONNX: numbers that are not negative, over their sum


def load(path: Path) -> onnx.ModelProto:
    try:
        model = onnx.load_model_from_string(path.read_bytes())
        _load_external_data(model, path.parent.resolve())
        _spell_out_erfc(model.graph)
        onnx.checker.check_model(model)
    except (DecodeError, onnx.checker.ValidationError) as error:
        cause = str(error).splitlines()[0]
        raise ValueError(f"the file is damaged or is not an ONNX model ({cause})") from error
    return model


def _load_external_data(model: onnx.ModelProto, folder: Path) -> None:
    """Read weights kept beside the model. Older onnx releases would follow a link anywhere."""
    size = 0
    for tensor in filter(external_data_helper.uses_external_data, _tensors_of(model.graph)):
        stored = external_data_helper.ExternalDataInfo(tensor)
        file = (folder / stored.location).resolve()
        if not file.is_relative_to(folder):
            raise ValueError(f"its weights are in {stored.location!r}, outside the model's folder")
        if not file.is_file():
            raise ValueError(f"its weights are in {stored.location!r}: put that file beside it")
        size += stored.length or file.stat().st_size
        if size > MAX_FILE_BYTES:
            raise ValueError(f"its weights exceed the limit of {MAX_FILE_BYTES:,} bytes")
        external_data_helper.load_external_data_for_tensor(tensor, str(folder))
        tensor.data_location = TensorProto.DEFAULT


def _tensors_of(graph: onnx.GraphProto) -> Iterator[TensorProto]:
    """With those of its branches."""
    yield from graph.initializer
    for option in (option for node in graph.node for option in node.attribute):
        yield from (option.t, option.sparse_tensor.values, option.sparse_tensor.indices)
        yield from _tensors_of(option.g)


def _spell_out_erfc(graph: onnx.GraphProto) -> None:
    """Keras's GELU comes out with this operator of TensorFlow's, which ONNX lacks."""
    nodes = []
    for node in graph.node:
        if node.op_type != "Erfc":
            nodes.append(node)
            continue
        one, erf = (f"{node.output[0]}: {part}" for part in ("one", "erf"))
        graph.initializer.append(helper.make_tensor(one, TensorProto.FLOAT, [], [1]))
        nodes.append(helper.make_node("Erf", node.input, [erf]))
        nodes.append(helper.make_node("Sub", [one, erf], node.output))
    graph.ClearField("node")
    graph.node.extend(nodes)


def simplify_shares(graph: onnx.GraphProto) -> None:
    """skl2onnx writes `(p + z) / (sum(p) + z * n)`, where z is 1 if the sum is 0, and else 0."""
    makers = {name: node for node in graph.node for name in node.output}

    def operands(name: str, *operators: str) -> list[str]:
        """Of the last of these operators, each of which makes the first operand of the next."""
        names = [name]
        for operator in operators:
            node = makers.get(names[0], NodeProto())
            names = [*node.input, ""] if node.op_type == operator else ["", ""]
        return names

    for node in [node for node in graph.node if node.op_type == "Div"]:
        (p, z, *_), (total, spare, *_) = (operands(name, "Add") for name in node.input)
        is_guard = operands(z, "Cast", "Not", "Cast")[0] == total and operands(spare, "Mul")[0] == z
        if p and is_guard and operands(total, "ReduceSum")[0] == p:
            node.CopyFrom(helper.make_node(SHARES, [p], node.output))


def drop_spare_nodes(graph: onnx.GraphProto) -> None:
    """Those that no output needs, and outputs that are only copies of an input of their own."""
    sources = {value.name: value.name for value in graph.input}
    used: set[str | None] = set()
    for node in graph.node:
        if node.op_type == "Identity" and node.input[0] in sources:
            sources[node.output[0]] = sources[node.input[0]]
        else:
            used.update(sources.get(name) for name in read_by(node))
    outputs = [v for v in graph.output if v.name not in sources or sources[v.name] in used]
    outputs = outputs or list(graph.output)
    needed, nodes = {value.name for value in outputs}, []
    for node in reversed(graph.node):
        if needed.intersection(node.output):
            needed.update(read_by(node))
            nodes.append(node)
    graph.ClearField("node")
    graph.ClearField("output")
    graph.node.extend(reversed(nodes))
    graph.output.extend(outputs)


def read_by(node: NodeProto) -> list[str]:
    """The names of its operands, and of those in its branches."""
    inner = (inner for option in node.attribute for inner in option.g.node)
    return [*filter(None, node.input), *(name for part in inner for name in read_by(part))]


def column_order(graph: onnx.GraphProto, names: list[str]) -> list[str]:
    """Of the inputs that a DataFrame became: as a node joins them all, or else as declared."""
    casts = {node.output[0]: node.input[0] for node in graph.node if node.op_type == "Cast"}
    for node in graph.node:
        joined = [casts.get(name, name) for name in node.input]
        if node.op_type in ("Concat", "FeatureVectorizer") and sorted(joined) == sorted(names):
            return joined
    return names

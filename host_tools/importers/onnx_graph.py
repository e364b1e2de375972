"""Loading an ONNX file, and rewriting skl2onnx's idioms so that its graph is a single path."""

from pathlib import Path

import onnx
from google.protobuf.message import DecodeError
from onnx import NodeProto, TensorProto, external_data_helper, helper, numpy_helper

from host_tools.importers.walk import MAX_FILE_BYTES

FLOATS = (TensorProto.FLOAT, TensorProto.DOUBLE)


def load(path: Path) -> onnx.ModelProto:
    try:
        model = onnx.load_model_from_string(path.read_bytes())
        _load_external_data(model, path.parent.resolve())
        onnx.checker.check_model(model)
    except (DecodeError, onnx.checker.ValidationError) as error:
        cause = str(error).splitlines()[0]
        raise ValueError(f"the file is damaged or is not an ONNX model ({cause})") from error
    return model


def _load_external_data(model: onnx.ModelProto, folder: Path) -> None:
    """Read weights kept beside the model. Older onnx releases would follow a link anywhere."""
    tensors = list(model.graph.initializer)
    for option in (option for node in model.graph.node for option in node.attribute):
        tensors += [option.t, option.sparse_tensor.values, option.sparse_tensor.indices]
    size = 0
    for tensor in filter(external_data_helper.uses_external_data, tensors):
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


def simplify_binary_output(graph: onnx.GraphProto) -> None:
    """Turn skl2onnx's `[1 - p, p]` into `p`, which is how the engine holds two classes."""
    makers = {name: node for node in graph.node for name in node.output}
    arrays = {tensor.name: tensor for tensor in graph.initializer}
    for concat in [node for node in graph.node if node.op_type == "Concat"]:
        parts = [makers.get(name, NodeProto()) for name in concat.input]
        if [part.op_type for part in parts] != ["Sub", "Sigmoid"]:
            continue
        one, probability = parts[0].input
        is_one = one in arrays and numpy_helper.to_array(arrays[one]).ravel().tolist() == [1]
        if is_one and probability == concat.input[1]:
            concat.CopyFrom(helper.make_node("Identity", [probability], concat.output))
            graph.node.remove(parts[0])


def join_columns(graph: onnx.GraphProto) -> list[str]:
    """Make one input of the named columns that a DataFrame became. Returns their names."""
    single = {v.name for v in graph.input if shape_of(v)[1:] == [1]}
    casts = {
        node.output[0]: node
        for node in graph.node
        if node.op_type == "Cast"
        and node.input[0] in single
        and helper.get_node_attr_value(node, "to") in FLOATS
    }
    for node in graph.node:
        names = [casts[name].input[0] if name in casts else name for name in node.input]
        joins = node.op_type == "FeatureVectorizer" or (
            node.op_type == "Concat" and helper.get_node_attr_value(node, "axis") in (1, -1)
        )
        if joins and sorted(names) == sorted(single) and len(names) == len(graph.input):
            row = helper.make_tensor_value_info(node.output[0], TensorProto.FLOAT, [1, len(names)])
            del graph.input[:]
            graph.input.append(row)
            for joined in [*(casts[name] for name in node.input if name in casts), node]:
                graph.node.remove(joined)
            return names
    return []


def shape_of(value: onnx.ValueInfoProto) -> list[int]:
    """A declared shape, with 0 for each axis that varies."""
    return [dim.dim_value for dim in value.type.tensor_type.shape.dim]

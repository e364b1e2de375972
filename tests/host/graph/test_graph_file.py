"""Graph files open in every later release, and a damaged one is refused."""

import json
import random
import struct
import zlib
from dataclasses import replace
from pathlib import Path

import pytest

np = pytest.importorskip("numpy")

from graph_cases import Net, every_operation  # noqa: E402

import host_tools  # noqa: E402
import micronn  # noqa: E402
from host_tools.compiler.graph_module import compile_graph  # noqa: E402
from host_tools.graph import file  # noqa: E402
from host_tools.graph import operations as ops  # noqa: E402
from host_tools.graph.model import GraphModel  # noqa: E402
from host_tools.models import faithful_form  # noqa: E402
from host_tools.ownership import reason_to_keep  # noqa: E402

SAVED = Path(__file__).parent / "format4"  # never made again
X = [(n * 7 % 11 - 5) / 4 for n in range(72)]


def repacked(document, numbers, version=1):
    text = json.dumps(document).encode()
    data = file.START + struct.pack("<BI", version, len(text)) + text + numbers
    return data + struct.pack("<I", zlib.adler32(data))


def unpacked(model):
    text, numbers = file.parts_of(model.to_bytes())
    return json.loads(text), numbers


def test_saved_files_give_their_answers():
    expected = json.loads((SAVED / "expected.json").read_text())
    model, integer = (host_tools.load(SAVED / f"{name}.unn") for name in ("calibrated", "integer"))
    assert model.labels == ["a", "b", 7] and model.notes == '{"task":"classify"}'
    assert model.forward(X) == pytest.approx(expected["float"], abs=1e-9)
    for bits in 8, 16:
        assert model.quantize(bits=bits).forward_fixed(X) == expected[str(bits)]
    assert integer.forward_fixed(X) == expected["integer"]
    graphs = model.graph, model.calibration.narrow.graph, integer.graph
    assert len({type(op) for graph in graphs for op in graph.operations}) == 23


def test_every_operation_has_a_name_in_the_file():
    kinds = {kind for kind in vars(ops).values() if isinstance(kind, type)}
    leaves = {k for k in kinds if issubclass(k, ops.Operation) and not k.__subclasses__()}
    assert leaves == set(file.OPERATIONS.values())


def test_saving_keeps_everything_and_none_of_the_rows(tmp_path):
    model, rows = every_operation(), np.random.default_rng(0).normal(size=(50, 72))
    model.calibrate(rows)
    model.save(path := tmp_path / "model.unn")
    data, loaded = path.read_bytes(), host_tools.load(path)
    assert loaded.to_bytes() == data and loaded.forward(30 * rows[0]) == model.forward(30 * rows[0])
    assert not any(x.tobytes() in data or np.float32(x).tobytes() in data for x in rows[:3].flat)
    assert reason_to_keep(path) is None

    model.labels.append("d")
    with pytest.raises(ValueError, match="do not fit 3 outputs"):
        model.save(path)
    assert path.read_bytes() == data


def test_the_engine_says_that_a_graph_must_be_compiled(tmp_path):
    micronn.Network([2, 2]).save(tmp_path / "model.unn.new")
    every_operation().save(tmp_path / "model.unn")
    with pytest.raises(ValueError, match="must be compiled"):
        micronn.load(tmp_path / "model.unn")


def test_damage_and_newer_files_are_named(tmp_path):
    data, path = every_operation().to_bytes(), tmp_path / "model.unn"
    document, numbers = unpacked(every_operation())
    newer = [repacked(document, numbers, version=2)]
    for change in {"kind": "attention"}, {"groups": 2}:
        document, _ = unpacked(every_operation())
        document["model"]["graph"]["operations"][1] |= change
        newer.append(repacked(document, numbers))
    damaged = data[:5], data[:-1], data[:999] + b"?" + data[1000:], repacked([], b"")
    for fault, files in ("is in a newer format", newer), ("is damaged", damaged):
        for contents in files:
            path.write_bytes(contents)
            with pytest.raises(ValueError, match=rf"model\.unn {fault}"):
                host_tools.load(path)


def test_sums_that_would_overflow_never_reach_a_board():
    net = Net(4)
    model = net.model(net.full(net.input, 1)).quantize(np.eye(4), 16)
    first, dense, last = model.graph.operations
    dense = replace(dense, biases=np.array([2**30]))
    model.graph = replace(model.graph, operations=(first, dense, last))
    with pytest.raises(ValueError, match="sums end at 1,073,741,823"):
        faithful_form(model)


def places_in(node):
    for key, value in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(value, dict | list):
            yield from places_in(value)


def mutant(model_text, numbers, chance):
    """With one number or other value changed, and a good checksum."""
    document, numbers = json.loads(model_text), bytearray(numbers)
    node, key = chance.choice(list(places_in(document)))
    old = node[key]
    if chance.random() < 0.1:
        numbers[chance.randrange(len(numbers))] = chance.choice([0, 0x7F, 0x80, 0xFF])
    elif type(old) in (int, float) and chance.random() < 0.8:
        node[key] = chance.choice([old + 1, old - 1, 2 * old, -old, 0, 300, 70_000, 2**40, 1e300])
    elif isinstance(old, list) and chance.random() < 0.7:
        node[key] = chance.choice([old[1:], old + old[-1:], old[::-1]])
    else:
        node[key] = chance.choice([None, [], {}, "inf", "add", True, 0.5, -1])
    return repacked(document, bytes(numbers))


@pytest.mark.parametrize("form", ["float", 8, 16, "integer"])
def test_a_mutant_is_refused_or_runs_within_its_buffers(form):
    model = host_tools.load(SAVED / ("integer.unn" if form == "integer" else "calibrated.unn"))
    text, numbers = file.parts_of(
        (model.integer_form(form) if form in (8, 16) else model).to_bytes()
    )
    chance, compiled = random.Random(0), 0
    for _ in range(60):
        try:
            loaded = GraphModel.from_bytes(mutant(text, numbers, chance), "it")
        except ValueError as error:
            assert str(error).startswith(("it is damaged", "it is in a newer"))
            continue
        x = (X * loaded.sizes[0])[: loaded.sizes[0]]
        loaded.predict(x)
        if loaded.bits and compiled < 3:
            try:
                source = compile_graph(faithful_form(loaded)).source
            except ValueError:
                continue
            exec(source, module := {})
            module["forward_fixed"](x)  # in portable Python, leaving a buffer raises IndexError
            assert list(module["outputs"]) == loaded.forward_fixed(x)
            compiled += 1
    assert compiled or form == "float"

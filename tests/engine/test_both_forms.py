"""What the float and the integer form promise alike."""

import copy
import gc
from array import array

import pytest

import micronn

A, B = [51, 35, 14, 2], [67, 30, 52, 23]


@pytest.fixture(params=["float", 16, 8], scope="module")
def model(request, iris):
    net = micronn.Network([4, 6, 3]).fit(*iris[:2], steps=100)
    return net if request.param == "float" else net.quantize(bits=request.param)


@pytest.mark.parametrize("length", [3, 5])
def test_wrong_lengths_are_refused_with_both(model, length):
    for x in [1] * length, [1.5] * length, array("i", [1] * length):
        for method in model.predict, model.forward:
            with pytest.raises(ValueError, match=f"x has {length} values, but 4"):
                method(x)
    with pytest.raises(ValueError, match=f"out has {length - 1} values, but 3"):
        model.forward(A, [0.0] * (length - 1))


def test_nan_is_refused(model):
    with pytest.raises(ValueError, match="NaN"):
        model.predict([1, float("nan"), 3, 4])


def test_no_state_leaks_between_calls(model):
    results = []
    for x in A, B, A:
        results.append(model.forward(x))
        gc.collect()
    assert results[0] == results[2] != results[1]
    assert results[0] is not results[2]
    assert sum(results[0]) == pytest.approx(1, abs=0.001)


def test_forward_fills_the_callers_buffer(model):
    out = array("d", [0] * 3)
    assert model.forward(B, out) is out
    assert list(out) == model.forward(B)


def test_every_kind_of_sequence_gives_the_same(model):
    for x in tuple(B), bytes(B), *(array(code, B) for code in "hHif"):
        assert model.forward(x) == model.forward(B)
        assert model.predict(x) == "virginica"


@pytest.mark.parametrize("dtype", ["uint8", "int16", "int64", "float32", "float64"])
def test_numpy_rows_give_the_same(model, dtype):
    np = pytest.importorskip("numpy")
    assert model.forward(np.array(B, dtype)) == model.forward(B)


def test_numpy_tables_train_like_lists(iris):
    np = pytest.importorskip("numpy")
    xs, ys = iris[:2]
    for labels in ys, [row // 30 for row in range(90)]:
        nets = [
            micronn.Network([4, 6, 3]).fit(*data, steps=20)
            for data in [(xs, labels), (np.array(xs, "uint8"), np.array(labels))]
        ]
        assert nets[0].get_weights() == nets[1].get_weights()
        assert list(map(type, nets[0].labels)) == list(map(type, nets[1].labels))


def test_a_shuffled_pandas_table_is_read_by_position(iris):
    pd = pytest.importorskip("pandas")
    xs = pd.DataFrame(iris[0], columns=[3, 2, 1, 0]).sample(frac=1, random_state=0)
    ys = pd.Series(iris[1])[xs.index]
    net = micronn.Network([4, 6, 3]).fit(xs, ys, steps=300)
    fresh = micronn.IntegerNetwork([4, 6, 3], [(0, 80)] * 4, labels=net.labels).fit(xs, ys, 300)
    for model in net, net.quantize(xs), fresh:
        assert model.score(xs, ys) == model.score(*iris[:2]) > 0.9
        assert model.forward(xs.iloc[0]) == model.forward(list(xs.iloc[0]))


def test_renamed_labels_are_used(iris):
    q = micronn.Network([4, 6, 3]).fit(*iris[:2], steps=100).quantize()
    q.labels = ["s", "ve", "vi"]
    assert q.predict(A) == "s"


def test_a_deep_copy_is_equal_and_learns_by_itself(model):
    twin, before = copy.deepcopy(model), model.forward(B)
    assert (twin.parts(), twin.labels, twin.forward(B)) == (model.parts(), model.labels, before)
    if model.bits != 8:
        twin.learn(B, "setosa")
        assert model.forward(B) == before != twin.forward(B)

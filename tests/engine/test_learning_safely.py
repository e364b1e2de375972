"""Both forms treat targets, dead networks and divergence alike."""

import pytest

import micronn
from micronn import SGD, IntegerNetwork, Network

XS, LINE = [[x] for x in range(1, 7)], [1.5 * x for x in range(1, 7)]


def make(form, sizes, output=None, seed=0):
    if form == "float":
        return Network(sizes, output=output, seed=seed)
    ranges = [(1, 9)] * sizes[-1] if (output or ("linear" * (sizes[-1] == 1))) == "linear" else None
    return IntegerNetwork(sizes, [(1, 6)], output=output, seed=seed, output_ranges=ranges)


both = pytest.mark.parametrize("form", ["float", "integer"])


@both
def test_a_soft_target_is_learnt_as_it_is(form):
    model = make(form, [1, 4, 3])
    for _ in range(2000):
        model.learn([2], [0.4, 0.35, 0.25])
    assert model.forward([2]) == pytest.approx([0.4, 0.35, 0.25], abs=0.01)


@both
@pytest.mark.parametrize(
    ("output", "y"), [("softmax", [20, 50]), ("sigmoid", [0, 2]), ("tanh", [-3, 0])]
)
def test_a_target_out_of_reach_is_refused_and_changes_nothing(form, output, y):
    model, untouched = (make(form, [1, 4, 2], output) for _ in range(2))
    with pytest.raises(ValueError, match="cannot reach"):
        model.learn([1], y)
    with pytest.raises(ValueError, match="cannot reach"):
        model.fit([[1]], [y])
    assert (model.weights, model.steps) == (untouched.weights, 0)


@pytest.mark.parametrize("output", ["relu", "linear"])
def test_the_integer_form_names_the_range_that_is_too_small(output):
    with pytest.raises(ValueError, match=r"cannot reach 200.*output_ranges"):
        make("integer", [1, 4, 1], output).fit(XS[:2], [1, 200])


@both
@pytest.mark.parametrize("seed", [3, 19, 20, 31])
def test_a_line_is_fitted_or_dead_units_are_named(form, seed):
    model = make(form, [1, 2, 1], seed=seed)
    if seed < 20:
        assert model.fit(XS, LINE, 500).score(XS, LINE) > 0.98
    else:
        with pytest.raises(ValueError, match="dead: try another seed"):
            model.fit(XS, LINE, 500)


@both
@pytest.mark.parametrize("task", ["regress", "classify"])
@pytest.mark.parametrize("how", ["learn", "fit"])
def test_divergence_is_named_and_the_good_weights_stay(form, task, how, iris):
    xs, ys = (XS, LINE) if task == "regress" else iris[:2]
    model = Network([1, 8, 1] if task == "regress" else [4, 6, 3]).fit(xs, ys, 300)
    model = model if form == "float" else model.quantize()
    before = model.score(xs, ys)
    with pytest.raises(ValueError, match="diverged: lower the learning rate"):
        if how == "fit":
            model.fit(xs, ys, 200, optimizer=SGD(100))
        model.rate = 10
        for step in range(300):
            model.learn(xs[step * 37 % len(xs)], ys[step * 37 % len(xs)])
    assert model.score(xs, ys) > before - 0.03
    model.rate = 0.01
    model.learn(xs[0], ys[0])


def test_a_new_integer_network_that_diverges_says_so():
    model = make("integer", [1, 8, 1])
    before = model.weights[:]
    with pytest.raises(ValueError, match="diverged"):
        model.fit(XS, LINE, optimizer=SGD(10))
    assert model.weights == before
    assert model.fit(XS, LINE, 300).score(XS, LINE) > 0.98


def test_a_rate_that_would_diverge_is_refused_after_loading_too(tmp_path):
    model = Network([1, 8, 1]).fit(XS, LINE, 100).quantize()
    model.rate = 10
    model.save(tmp_path / "m.unn")
    with pytest.raises(ValueError, match="diverged"):
        micronn.load(tmp_path / "m.unn").learn([1], 1.5)


def test_a_checkpoint_at_a_high_rate_goes_on_as_it_was(tmp_path):
    model = IntegerNetwork([1, 128, 1], [(1, 6)], output_ranges=[(1, 9)])
    model.rate = 0.2
    model.save(tmp_path / "m.unn")
    loaded = micronn.load(tmp_path / "m.unn")
    loaded.rate = 0.2
    assert list(map(loaded.learn, XS, LINE)) == list(map(model.learn, XS, LINE))


@both
def test_a_regressor_follows_drift_even_after_a_glitch(form):
    model = Network([1, 8, 1]).fit(XS, LINE, 300)
    model = model if form == "float" else model.quantize()
    if form == "float":
        model.ranges = model.limits = None  # as for an import without data
    model.learn([1e6], 3)
    drifted = [y + 2 for y in LINE]
    assert model.score(XS, drifted) < 0.5
    for _ in range(100):
        list(map(model.learn, XS, drifted))
    assert model.score(XS, drifted) > 0.9


def test_the_forms_still_saturate_alike_after_a_lesson():
    net = Network([1, 8, 1]).fit(XS, LINE, 300)
    model = net.quantize()
    for form in net, model:
        form.learn([2], 3)
    assert net.predict([1000]) == pytest.approx(model.predict([1000]), rel=0.01)

"""Fitted scikit-learn models and pipelines."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn import linear_model
from sklearn.base import is_classifier
from sklearn.compose import TransformedTargetRegressor
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler
from sklearn.svm import LinearSVC, LinearSVR
from sklearn.utils.validation import check_is_fitted

import micronn
from host_tools.graph import operations as ops
from host_tools.graph.builder import GraphBuilder
from host_tools.graph.finishing import finish
from host_tools.graph.model import GraphModel
from host_tools.graph.tensors import Tensor
from host_tools.importers.formulas import times
from host_tools.importers.refusals import unsupported
from host_tools.importers.scores import shares_of, to_log_odds, with_ties_settled

ACTIVATIONS: dict[str, Callable[[GraphBuilder, Tensor], Tensor]] = {
    "exp": lambda graph, x: graph.curve(x, "exp"),
    "identity": lambda graph, x: x,
    "logistic": lambda graph, x: graph.curve(x, "sigmoid"),
    "relu": lambda graph, x: graph.clip(x, 0, math.inf),
    "softmax": lambda graph, x: graph.add(ops.Softmax, [x]),
    "tanh": lambda graph, x: graph.curve(x, "tanh"),
}
SCALERS = (MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler)
# Listed one by one because others with a coef_, such as PoissonRegressor, are not linear.
LINEAR_MODELS = (
    linear_model.BayesianRidge,
    linear_model.ElasticNet,
    linear_model.ElasticNetCV,
    linear_model.HuberRegressor,
    linear_model.Lasso,
    linear_model.LassoCV,
    linear_model.LinearRegression,
    linear_model.LogisticRegression,
    linear_model.LogisticRegressionCV,
    linear_model.Perceptron,
    linear_model.Ridge,
    linear_model.RidgeClassifier,
    linear_model.RidgeClassifierCV,
    linear_model.RidgeCV,
    linear_model.SGDClassifier,
    linear_model.SGDRegressor,
    LinearDiscriminantAnalysis,
    LinearSVC,
    LinearSVR,
)


def from_sklearn(estimator: Any) -> micronn.Network | GraphModel:
    """Convert a fitted estimator, pipeline or parameter search. The result takes raw inputs."""
    steps = _steps(estimator)
    _check(steps, tuple(_ADDERS))
    if not steps or isinstance(steps[-1], (*SCALERS, PCA)):
        raise ValueError("there is nothing to import: the last step must be a model that predicts")
    graph = GraphBuilder(Tensor("input", (steps[0].n_features_in_,)))
    output = _add(graph, graph.input, steps)
    is_single_choice = is_classifier(steps[-1]) and not _is_multilabel(steps[-1])
    labels = steps[-1].classes_ if is_single_choice else None
    columns = [str(name) for name in getattr(steps[0], "feature_names_in_", ())]
    return finish(graph.graph(output), labels, columns=columns)


def _steps(estimator: Any) -> list[Any]:
    """Unwrap searches and nested pipelines."""
    if hasattr(estimator, "best_estimator_"):
        return _steps(estimator.best_estimator_)
    if not isinstance(estimator, Pipeline):
        return [estimator]
    parts = [part for _, part in estimator.steps if part not in (None, "passthrough")]
    return [step for part in parts for step in _steps(part)]


def _check(steps: list[Any], kinds: tuple[type, ...]) -> None:
    if unknown := [type(step).__name__ for step in steps if not isinstance(step, kinds)]:
        raise unsupported(unknown, (kind.__name__ for kind in kinds))
    for step in steps:
        check_is_fitted(step, msg="the %(name)s is not fitted yet: call its fit() first")


def _is_multilabel(model: Any) -> bool:
    if isinstance(model, MLPClassifier):
        return model.out_activation_ == "logistic" and model.n_outputs_ > 1
    # Only a ridge classifier takes several labels a row, and only its binarizer records that.
    return hasattr(model, "_label_binarizer") and "multilabel" in model._label_binarizer.y_type_


def _add(graph: GraphBuilder, x: Tensor, steps: list[Any]) -> Tensor:
    for step in steps:
        add = next(add for kind, add in _ADDERS.items() if isinstance(step, kind))
        is_projection = step is not steps[-1] and isinstance(step, LinearDiscriminantAnalysis)
        x = (_add_discriminants if is_projection else add)(graph, x, step)
    return x


def _scaled(graph: GraphBuilder, x: Tensor, gain: Any = 1.0, shift: Any = 0.0) -> Tensor:
    return graph.combine(ops.Add, times(graph, x, gain), graph.constant(shift))


def _centre_and_spread(scaler: Any) -> tuple[Any, Any]:
    """Describe a scaler as `(x - centre) / spread`."""
    if isinstance(scaler, MinMaxScaler):
        return -scaler.min_ / scaler.scale_, 1 / scaler.scale_
    spread = 1.0 if scaler.scale_ is None else scaler.scale_
    if isinstance(scaler, StandardScaler) and scaler.with_mean:
        return scaler.mean_, spread
    if isinstance(scaler, RobustScaler) and scaler.with_centering:
        return scaler.center_, spread
    return 0.0, spread


def _add_scaler(graph: GraphBuilder, x: Tensor, scaler: Any) -> Tensor:
    centre, spread = _centre_and_spread(scaler)
    x = _scaled(graph, _scaled(graph, x, shift=-centre), gain=1 / spread)
    if getattr(scaler, "clip", False):
        return graph.clip(x, *getattr(scaler, "feature_range", (-1, 1)))
    return x


def _add_pca(graph: GraphBuilder, x: Tensor, pca: PCA) -> Tensor:
    x = graph.dense(_scaled(graph, x, shift=-pca.mean_), pca.components_)
    if pca.whiten and not pca.explained_variance_.all():
        raise ValueError("the model divides by zero")
    return _scaled(graph, x, gain=pca.explained_variance_**-0.5) if pca.whiten else x


def _add_discriminants(graph: GraphBuilder, x: Tensor, lda: LinearDiscriminantAnalysis) -> Tensor:
    """Before another step, it projects its inputs, and does not classify them."""
    count = len(lda.get_feature_names_out())
    centred = _scaled(graph, x, shift=-lda.xbar_) if lda.solver == "svd" else x
    return graph.dense(centred, lda.scalings_.T[:count])


def _add_mlp(graph: GraphBuilder, x: Tensor, mlp: Any) -> Tensor:
    names = [mlp.activation] * (len(mlp.coefs_) - 1) + [mlp.out_activation_]
    for weights, biases, name in zip(mlp.coefs_, mlp.intercepts_, names, strict=True):
        if name not in ACTIVATIONS:
            raise unsupported([f"the activation {name}"], ACTIVATIONS)
        x = ACTIVATIONS[name](graph, graph.dense(x, weights.T, biases))
    return x


def _add_linear(graph: GraphBuilder, x: Tensor, model: Any) -> Tensor:
    weights = model.coef_.toarray() if issparse(model.coef_) else model.coef_
    scores = graph.dense(x, np.atleast_2d(weights), model.intercept_)
    if not is_classifier(model):
        return scores
    if not hasattr(model, "predict_proba"):
        scores = to_log_odds(graph, scores)
        return graph.curve(scores, "sigmoid") if _is_multilabel(model) else scores
    if getattr(model, "loss", "") == "modified_huber":
        chances = graph.clip(_scaled(graph, scores, 0.5, 0.5), 0, 1)
    elif _is_one_against_rest(model):
        chances = graph.curve(scores, "sigmoid")
    elif scores.size == 1 and getattr(model, "multi_class", "") == "multinomial":
        return times(graph, scores, 2)  # older releases take the softmax of -score and score
    else:
        return scores
    if scores.size == 1:
        return chances
    return with_ties_settled(graph, shares_of(graph, chances), scores)


def _is_one_against_rest(model: Any) -> bool:
    """LogisticRegression can be so only in older releases of scikit-learn."""
    chosen, solver = getattr(model, "multi_class", ""), getattr(model, "solver", "")
    return isinstance(model, linear_model.SGDClassifier) or chosen == "ovr" or solver == "liblinear"


def _add_scaled_target(graph: GraphBuilder, x: Tensor, model: TransformedTargetRegressor) -> Tensor:
    if model.func is not None:
        raise ValueError("cannot import a TransformedTargetRegressor's func; use a scaler instead")
    steps = _steps(model.regressor_)
    scalers = [] if model.transformer is None else _steps(model.transformer_)
    _check(steps, tuple(_ADDERS))
    _check(scalers, SCALERS)
    x = _add(graph, x, steps)
    for scaler in reversed(scalers):
        centre, spread = _centre_and_spread(scaler)
        x = _scaled(graph, x, spread, centre)
    return x


_ADDERS: dict[type, Callable[[GraphBuilder, Tensor, Any], Tensor]] = {
    MLPClassifier: _add_mlp,
    MLPRegressor: _add_mlp,
    PCA: _add_pca,
    TransformedTargetRegressor: _add_scaled_target,
    **dict.fromkeys(SCALERS, _add_scaler),
    **dict.fromkeys(LINEAR_MODELS, _add_linear),
}

"""Fitted scikit-learn models and pipelines."""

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
from host_tools.graph.chain import Chain, unsupported
from host_tools.importers.margins import to_log_odds

ACTIVATIONS = {
    "identity": "linear",
    "logistic": "sigmoid",
    "relu": "relu",
    "softmax": "softmax",
    "tanh": "tanh",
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


def from_sklearn(estimator: Any) -> micronn.Network:
    """Convert a fitted estimator, pipeline or parameter search. The result takes raw inputs."""
    steps = _steps(estimator)
    _check(steps, tuple(_ADDERS))
    if not steps or isinstance(steps[-1], (*SCALERS, PCA)):
        raise ValueError("there is nothing to import: the last step must be a model that predicts")
    chain = Chain(steps[0].n_features_in_)
    chain.columns = [str(name) for name in getattr(steps[0], "feature_names_in_", ())]
    _add(chain, steps)
    return chain.network()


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


def _add(chain: Chain, steps: list[Any]) -> None:
    for step in steps:
        next(add for kind, add in _ADDERS.items() if isinstance(step, kind))(chain, step)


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


def _add_scaler(chain: Chain, scaler: Any) -> None:
    chain.standardise(*_centre_and_spread(scaler))
    if getattr(scaler, "clip", False):
        chain.clip(*getattr(scaler, "feature_range", (-1, 1)))


def _add_pca(chain: Chain, pca: PCA) -> None:
    chain.scale(shift=-pca.mean_)
    chain.dense(pca.components_)
    if pca.whiten:
        chain.standardise(0, np.sqrt(pca.explained_variance_))


def _add_mlp(chain: Chain, mlp: Any) -> None:
    names = [mlp.activation] * (len(mlp.coefs_) - 1) + [mlp.out_activation_]
    for weights, biases, name in zip(mlp.coefs_, mlp.intercepts_, names, strict=True):
        if name not in ACTIVATIONS:
            raise unsupported([f"the activation {name}"], ACTIVATIONS)
        chain.dense(weights.T, biases)
        chain.activate(ACTIVATIONS[name])
    multilabel = mlp.out_activation_ == "logistic" and mlp.n_outputs_ > 1
    if is_classifier(mlp) and not multilabel:
        chain.labels = mlp.classes_


def _add_linear(chain: Chain, model: Any) -> None:
    weights = model.coef_.toarray() if issparse(model.coef_) else model.coef_
    chain.dense(np.atleast_2d(weights), model.intercept_)
    if is_classifier(model):
        if not hasattr(model, "predict_proba"):
            to_log_odds(chain)
        # Only a ridge classifier takes several labels a row, and only its binarizer records that.
        if hasattr(model, "_label_binarizer") and "multilabel" in model._label_binarizer.y_type_:
            chain.activate("sigmoid")
        else:
            chain.labels = model.classes_


def _add_scaled_target(chain: Chain, model: TransformedTargetRegressor) -> None:
    if model.func is not None:
        raise ValueError("cannot import a TransformedTargetRegressor's func; use a scaler instead")
    steps = _steps(model.regressor_)
    scalers = [] if model.transformer is None else _steps(model.transformer_)
    _check(steps, tuple(_ADDERS))
    _check(scalers, SCALERS)
    _add(chain, steps)
    for scaler in reversed(scalers):
        centre, spread = _centre_and_spread(scaler)
        chain.scale(spread, centre)


_ADDERS = {
    MLPClassifier: _add_mlp,
    MLPRegressor: _add_mlp,
    PCA: _add_pca,
    TransformedTargetRegressor: _add_scaled_target,
    **dict.fromkeys(SCALERS, _add_scaler),
    **dict.fromkeys(LINEAR_MODELS, _add_linear),
}

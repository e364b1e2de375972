"""Passes that make a real graph cheaper, and leave its function as it is."""

from host_tools.graph.passes import affines, idioms, layers, vectors
from host_tools.graph.passes.layout import with_fewest_transposes
from host_tools.graph.passes.rewriter import fold_constants, rewritten
from host_tools.graph.tensors import Graph

_TIDYING = (
    fold_constants,
    affines.drop_identity,
    layers.open_limits,
    layers.pad_into_window,
    layers.convolution_as_dense,
    vectors.merge_slices,
    vectors.join_picks,
    vectors.join_dense_layers,
    vectors.picks_into_dense,
)
_FOLDING = (
    affines.into_layer_before,
    affines.into_layer_after,
    affines.past_pooling,
    affines.into_joined_layers,
    affines.merge,
    layers.clip_into_limits,
    layers.limits_before_pooling,
    idioms.stable_logarithm,
)


def tidied(graph: Graph) -> Graph:
    """The same layers, plainly written. Scales and shifts stay where the model has them."""
    graph = with_fewest_transposes(rewritten(graph, _TIDYING))
    graph = rewritten(rewritten(graph, [idioms.written_out_curve]), _TIDYING)
    return with_fewest_transposes(graph)


def folded(graph: Graph) -> Graph:
    """A tidied graph, with as much as possible taken into its layers."""
    return rewritten(graph, (*_TIDYING, *_FOLDING))

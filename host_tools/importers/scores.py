"""Classifiers whose scores become probabilities in some other way than by a last softmax."""

from host_tools.graph import operations as ops
from host_tools.graph.builder import GraphBuilder
from host_tools.graph.classifiers import last_step
from host_tools.graph.tensors import Graph, Tensor
from host_tools.importers.formulas import times

# They are fitted to give scores of about 1 or -1, and the log-odds that suit those scores best are
# 2.4 to 5 times as large.
_LOG_ODDS_OF_A_MARGIN = 3
_NO_CHANCE = 1e-7
_TIE_BREAK = 8e-5  # of a probability: several codes of 16 bits
_SHARPNESS = 8
NO_LOGARITHMS = (
    "The file ends in a log-softmax, but this model leaves out the logarithm: its outputs are "
    "probabilities, and not the file's own outputs or codes."
)


def ends_in_log_softmax(graph: Graph) -> bool:
    """Of a score for each class, of which a classifier keeps only the softmax."""
    steps = GraphBuilder.after(graph)
    log = last_step(steps, graph.output)
    if not isinstance(log, ops.Curve) or log.name != "log":
        return False
    softmax = last_step(steps, log.inputs[0])
    return isinstance(softmax, ops.Softmax) and softmax.output.shape[-1] == graph.output.size


def to_log_odds(graph: GraphBuilder, margins: Tensor) -> Tensor:
    """Scale scores that were never probabilities, which changes no answer.

    As they are, they would pass for a model that is never sure, and every right answer that it
    learnt would push it further.
    """
    return times(graph, margins, _LOG_ODDS_OF_A_MARGIN)


def shares_of(graph: GraphBuilder, chances: Tensor) -> Tensor:
    """Each class's chance against the rest, over their sum. If all are 0, the shares are equal."""
    if not isinstance(graph.makers.get(chances), ops.Curve):  # a sigmoid never reaches 0
        chances = graph.clip(chances, _NO_CHANCE, 1)
    return graph.add(ops.Softmax, [graph.curve(chances, "log")])


def with_ties_settled(graph: GraphBuilder, shares: Tensor, scores: Tensor) -> Tensor:
    """Classes that are each certain have equal shares. The highest score gains a little more."""
    lead = graph.add(ops.Softmax, [times(graph, scores, _SHARPNESS)])
    parts = times(graph, shares, 1 - _TIE_BREAK), times(graph, lead, _TIE_BREAK)
    return graph.combine(ops.Add, *parts)

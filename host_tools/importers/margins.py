"""Linear classifiers that give scores, but no probabilities."""

from host_tools.graph.chain import Chain

# They are fitted to give scores of about 1 or -1, and the log-odds that suit those scores best are
# 2.4 to 5 times as large.
_LOG_ODDS_OF_A_MARGIN = 3


def to_log_odds(chain: Chain) -> None:
    """Scale the scores so far, which changes no answer.

    As they are, they would pass for a model that is never sure, and every right answer that it
    learnt would push it further.
    """
    chain.scale(_LOG_ODDS_OF_A_MARGIN)

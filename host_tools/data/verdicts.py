"""Whether a suspect value is real, given how far out it is and what the other columns say."""

from enum import Enum, auto

from host_tools.data.suspects import APART, FAR, SIGNED_ENDS, Kind, Suspect
from host_tools.data.witnesses import Testimony

_WILD = 100  # in spans of the ordinary readings
_ABSURD = 1000
_CLOSE_BEARING = 0.7


class Verdict(Enum):
    REAL = auto()
    FALSE = auto()
    UNCLEAR = auto()


def verdict_on(
    suspect: Suspect, answers: Testimony, neighbours: Testimony, is_target: bool
) -> Verdict:
    """`answers` comes from the other side of the model, and `neighbours` from other inputs."""
    if suspect.kind is Kind.MARK:
        return Verdict.FALSE if suspect.distance or suspect.values[0] <= -999 else Verdict.UNCLEAR
    if suspect.kind is Kind.CODE:
        return _of_code(suspect, answers, neighbours)
    if neighbours.confirms or answers.confirms or answers.leans:
        return Verdict.REAL
    if suspect.kind is Kind.STRAY:
        return _of_strays(suspect, answers, is_target)
    return _of_repeat(suspect, answers)


def _of_code(suspect: Suspect, answers: Testimony, neighbours: Testimony) -> Verdict:
    if not suspect.distance:
        return Verdict.UNCLEAR
    may_saturate = suspect.distance < _WILD or suspect.values[0] in SIGNED_ENDS
    is_event = answers.confirms or (may_saturate and (answers.leans or neighbours.confirms))
    is_event |= answers.fits and answers.bears and suspect.distance < 3
    return Verdict.REAL if is_event else Verdict.FALSE


def _of_repeat(suspect: Suspect, answers: Testimony) -> Verdict:
    is_zero = suspect.values[0] == 0  # a machine that is off, as often as a sensor that is
    if (answers.fits or answers.allows) and (is_zero or suspect.distance < _WILD):
        return Verdict.REAL
    if answers.bears:
        return Verdict.UNCLEAR if is_zero and suspect.distance < 10 else Verdict.FALSE
    return Verdict.REAL if is_zero or suspect.distance < FAR else Verdict.UNCLEAR


def _of_strays(suspect: Suspect, answers: Testimony, is_target: bool) -> Verdict:
    """Real events differ from each other, so several different values need more against them."""
    distance = suspect.distance
    are_round = all(value == float(f"{value:.2g}") for value in suspect.values)
    # A response that levels off is hard to see, unless the column is most of the answer.
    is_denied = answers.bearing > _CLOSE_BEARING and not answers.allows
    if len(suspect.values) > 3:
        is_false = is_denied and distance > (_ABSURD if is_target else _WILD)
    elif distance > _ABSURD:
        is_false = are_round or is_target or (answers.heard and not answers.fits)
    elif is_target and distance > _WILD:
        is_false = not answers.fits
    elif distance > FAR and (are_round or is_target):
        is_false = answers.bears and not answers.fits
    else:
        is_false = is_denied and distance > APART
    return Verdict.FALSE if is_false else Verdict.REAL

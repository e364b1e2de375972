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
    if (answers.fits and suspect.distance < _WILD) or (answers.allows and is_zero):
        return Verdict.REAL
    if answers.bears:
        return Verdict.UNCLEAR if is_zero and suspect.distance < 10 else Verdict.FALSE
    return Verdict.REAL if is_zero or suspect.distance < FAR else Verdict.UNCLEAR


def _of_strays(suspect: Suspect, answers: Testimony, is_target: bool) -> Verdict:
    """Real events differ from each other, so several different values need more against them."""
    distance, speaks_against = suspect.distance, answers.bears and not answers.fits
    if len(suspect.values) > 3:
        is_false = speaks_against and distance > (_ABSURD if is_target else _WILD)
    elif distance > _ABSURD:
        are_round = all(value == float(f"{value:.2g}") for value in suspect.values)
        is_false = are_round or is_target or (answers.heard and not answers.fits)
    elif is_target and distance > _WILD:
        is_false = not answers.fits
    else:
        is_denied = answers.bearing > _CLOSE_BEARING and not answers.allows and distance > APART
        is_false = is_denied or (speaks_against and distance > FAR)
    return Verdict.FALSE if is_false else Verdict.REAL

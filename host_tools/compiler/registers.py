"""The register allocator: a linear scan over a target's instructions, which spills when it must."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from host_tools.compiler.code import Variable

Locate = Callable[[Variable], Any]  # gives a variable's register, or its name

_LOOP_WEIGHT = 8  # what a use counts for, against one outside its loop


@dataclass(frozen=True)
class Instruction:
    """A line of a target's code, which `render` completes once its variables have places."""

    render: Callable[[Locate], Any]
    writes: tuple[Variable, ...] = ()
    reads: tuple[Variable, ...] = ()
    allowed: Mapping[Variable, Sequence[int]] | None = None  # if not every register will do
    is_copy: bool = False  # of its one read to its one write, and so needless if they share a place
    loop_edge: int = 0  # 1 where a loop starts, and -1 where it ends


class Listing:
    """Instructions in order. Control flow is nested: loops, and jumps forward within one."""

    def __init__(self) -> None:
        self.instructions: list[Instruction] = []

    def add(self, instruction: Instruction) -> None:
        self.instructions.append(instruction)

    def in_register(self, number: int) -> Variable:
        """A variable that has this register, from now until its last use."""
        variable = Variable(f"r{number}")
        self.add(Instruction(lambda _: None, (variable,), (), {variable: [number]}))
        return variable

    @contextmanager
    def loop(self) -> Iterator[None]:
        self.add(Instruction(lambda _: None, loop_edge=1))
        yield
        self.add(Instruction(lambda _: None, loop_edge=-1))

    def lives(self) -> dict[Variable, range]:
        """When each variable is needed, in order. Instruction n reads at 2n, then writes."""
        first: dict[Variable, int] = {}
        last: dict[Variable, int] = {}
        loops: list[tuple[int, set[Variable]]] = []
        for number, instruction in enumerate(self.instructions):
            for time, variables in enumerate((instruction.reads, instruction.writes), 2 * number):
                for variable in variables:
                    first.setdefault(variable, time)
                    last[variable] = time
                    for start, from_outside in loops:
                        if first[variable] < start:
                            from_outside.add(variable)
            if instruction.loop_edge > 0:
                loops.append((2 * number, set()))
            elif instruction.loop_edge < 0:  # the next turn needs them again
                last |= dict.fromkeys(loops.pop()[1], 2 * number)
        return {variable: range(start, last[variable] + 1) for variable, start in first.items()}

    def uses(self) -> Counter[Variable]:
        """Roughly how often each variable is read or written."""
        uses: Counter[Variable] = Counter()
        depth = 0
        for instruction in self.instructions:
            depth += instruction.loop_edge
            for variable in (*instruction.reads, *instruction.writes):
                uses[variable] += _LOOP_WEIGHT**depth
        return uses

    def rendered(self, places: Mapping[Variable, Any]) -> list[Any]:
        lines = (
            instruction.render(places.__getitem__)
            for instruction in self.instructions
            if not (
                instruction.is_copy
                and len({places[v] for v in instruction.reads + instruction.writes}) == 1
            )
        )
        return [line for line in lines if line is not None]


def overlap(one: range, other: range) -> bool:
    return one.start < other.stop and other.start < one.stop


def allocate(
    listing: Listing,
    registers: Sequence[int],
    load: Callable[[Variable, Variable], Instruction],
    store: Callable[[Variable, Variable], Instruction],
) -> dict[Variable, int]:
    """Give each variable one of `registers`, earlier ones first, or else one that it is allowed.

    Where there are too few, a variable moves to the stack: `load(variable, slot)` and
    `store(variable, slot)` join the listing, and say which numbers a slot is allowed.
    """
    pinned: set[Variable] = set()  # what spilling has made, and cannot spill again
    evicted: set[Variable] = set()  # what must not stay in the register that it was copied from
    while True:
        choices, lives = _choices(listing), listing.lives()
        sources = {i.writes[0]: i.reads[0] for i in reversed(listing.instructions) if i.is_copy}
        while True:
            hints = {v: source for v, source in sources.items() if v not in evicted}
            places, rivals = _scan(lives, registers, choices, hints)
            # Before anything is spilled, those that can use any register make way.
            if not (unfussy := {v for v in rivals if v in hints and v not in choices}):
                break
            evicted |= unfussy
        if not rivals:
            return places
        uses = listing.uses()
        victims = [variable for variable in rivals if variable not in pinned]
        pinned |= _spill(listing, min(victims, key=lambda v: uses[v] / len(lives[v])), load, store)


def _scan(
    lives: Mapping[Variable, range],
    registers: Sequence[int],
    choices: Mapping[Variable, Sequence[int]],
    hints: Mapping[Variable, Variable],
) -> tuple[dict[Variable, int], list[Variable]]:
    """The places and, if a variable found no place, those that compete for one.

    A variable tries the register of its hint first.
    """
    fixed = {v: options[0] for v, options in choices.items() if len(options) == 1}
    places = dict(fixed)
    holders: defaultdict[int, list[Variable]] = defaultdict(list)
    for variable, register in fixed.items():
        clashes = any(overlap(lives[other], lives[variable]) for other in holders[register])
        assert not clashes, f"two variables need register {register} at once"
        holders[register].append(variable)

    for variable, life in lives.items():
        if variable in fixed:
            continue
        options = choices.get(variable, registers)
        if (hinted := places.get(hints.get(variable, variable), -1)) in options:
            options = [hinted, *options]
        rivals = [variable]
        for register in options:
            held = holders[register] = [v for v in holders[register] if lives[v].stop > life.start]
            in_the_way = held and [v for v in held if lives[v].start < life.stop]
            if not in_the_way:
                places[variable] = register
                held.append(variable)
                break
            rivals += [v for v in in_the_way if v not in fixed]
        else:
            return places, rivals
    return places, []


def _choices(listing: Listing) -> dict[Variable, Sequence[int]]:
    """The registers that suit every use, for each variable that has a fussy one."""
    choices: dict[Variable, Sequence[int]] = {}
    for instruction in listing.instructions:
        for variable, allowed in (instruction.allowed or {}).items():
            if (so_far := choices.setdefault(variable, allowed)) is not allowed:
                choices[variable] = [register for register in so_far if register in allowed]
    return choices


def _spill(
    listing: Listing,
    victim: Variable,
    load: Callable[[Variable, Variable], Instruction],
    store: Callable[[Variable, Variable], Instruction],
) -> set[Variable]:
    """Keep a variable on the stack, and give each use a stand-in. Returns the new variables."""
    slot = Variable(victim.name)
    made, instructions = {slot}, []
    for instruction in listing.instructions:
        if victim not in (*instruction.reads, *instruction.writes):
            instructions.append(instruction)
            continue
        stand_in = Variable(victim.name)
        made.add(stand_in)
        if victim in instruction.reads:
            instructions.append(load(stand_in, slot))
        instructions.append(_substituted(instruction, victim, stand_in))
        if victim in instruction.writes:
            instructions.append(store(stand_in, slot))
    listing.instructions = instructions
    return made


def _substituted(instruction: Instruction, old: Variable, new: Variable) -> Instruction:
    def swap(variable: Variable) -> Variable:
        return new if variable is old else variable

    return replace(
        instruction,
        render=lambda locate: instruction.render(lambda variable: locate(swap(variable))),
        writes=tuple(map(swap, instruction.writes)),
        reads=tuple(map(swap, instruction.reads)),
        allowed={swap(v): allowed for v, allowed in (instruction.allowed or {}).items()},
    )


def busiest(
    listing: Listing, registers: Sequence[str], places: Mapping[Variable, str]
) -> dict[Variable, str]:
    """For a target that keeps the rest on the stack by itself: the most used get the registers."""
    lives, places = listing.lives(), dict(places)
    for variable, _ in listing.uses().most_common():
        taken = {r for other, r in places.items() if overlap(lives[other], lives[variable])}
        if variable not in places and (free := [r for r in registers if r not in taken]):
            places[variable] = free[0]
    return places

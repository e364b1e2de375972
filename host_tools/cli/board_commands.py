"""The commands that talk to a board. Each imports what it needs, so that --help is quick."""

import csv
import shlex
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import host_tools
from host_tools.terminal import harmless, say

if TYPE_CHECKING:
    from host_tools.board.attempts import Fallback
    from host_tools.board.deployment import Deployment
    from host_tools.board.facts import Facts

Port = Annotated[
    str | None, Option("--port", metavar="PORT", help="By default, the only USB serial port.")
]
Force = Annotated[bool, Option("--force", help="Replace a file that is yours, or has learnt.")]
Pixels = Annotated[
    str | None,
    Option(
        metavar="SCALE",
        help="How pixels were scaled in training: 0..255, 0..1, -1..1, imagenet, or MEAN/SPREAD.",
    ),
]
WeightsFile = Annotated[
    bool | None,
    Option(
        "--weights-file/--no-weights-file",
        help="Whether a graph reads its weights from flash; by default, where RAM is short.",
    ),
]
Code = Annotated[
    str | None,
    Option(
        metavar="machine|viper|bytecode",
        help="The fastest kind of code to try. One that fails gives way to the next.",
    ),
]
Room = Annotated[
    int | None, Option(metavar="N", help="Leave room to add this many classes on the board.")
]
Frozen = Annotated[
    int | None,
    Option(metavar="N", help="Keep this many of a network's first layers from learning."),
]
NewLabels = Annotated[
    str | None,
    Option(metavar="a,b,c", help="New labels for a graph, which it learns from nothing."),
]
Head = Annotated[
    Path | None,
    Option(metavar="HEAD.unn", help="A graph's last layer as a board learnt it, from `pull`."),
]
ReplayData = Annotated[
    list[Path] | None,
    Option(
        metavar="DATA",
        help="Fill the replay store from labelled data, such as the training table. Repeatable.",
    ),
]


def one_or_all(paths: list[Path]) -> Path | list[Path]:
    return paths[0] if len(paths) == 1 else paths


def label_list(text: str | None) -> list[str | int] | None:
    """The labels that an option gives."""
    if text is None:
        return None
    from host_tools.data.samples import typed

    names = []
    with suppress(csv.Error):  # quotes keep a comma in a label
        names = [name.strip() for name in next(csv.reader([text], skipinitialspace=True))]
    if not (names and all(names)):
        raise ValueError(f"--labels takes names between commas, like yes,no, not {text!r}")
    return list(typed(names))


def deploy(
    model: Annotated[Path, Argument(metavar="MODEL.unn", help="A model of any form.")],
    port: Port = None,
    name: Annotated[
        str | None,
        Option("--name", metavar="NAME", help="Its name on the board; by default the same."),
    ] = None,
    bits: Annotated[int | None, Option(metavar="8|16", help="For a float model.")] = None,
    compiled: Annotated[
        bool, Option("--compiled", help="Send a compiled module: faster and smaller.")
    ] = False,
    learn: Annotated[
        bool, Option("--learn", help="Send a compiled module that can learn.")
    ] = False,
    room: Room = None,
    frozen: Frozen = None,
    labels: NewLabels = None,
    head: Head = None,
    replay: ReplayData = None,
    weights_file: WeightsFile = None,
    code: Code = None,
    force: Force = False,
) -> None:
    """Put a model on a board, and verify it there."""
    with _status("Connecting") as show:
        done = host_tools.deploy(
            model,
            port,
            name=name,
            bits=bits,
            compiled=compiled,
            learn=learn,
            room=room,
            frozen=frozen,
            labels=label_list(labels),
            head=head,
            replay=host_tools.Examples(one_or_all(replay)) if replay else None,
            weights_file=weights_file,
            code=code,
            force=force,
            progress=_transfer("Sending", show),
        )
    sent = [f"{name} ({size:,} bytes)" for name, size in done.sent.items()]
    _introduce(done.port, done.facts)
    _explain(done.fallbacks)
    say(f"Sent {', '.join(sent) or 'nothing: the board has these files already'}.")
    if done.slim:
        say("RAM is short, so this engine is slim: an integer model frees the float form's code.")
    if done.weights_file:
        say(
            f"The module reads {done.weights_file} a layer at a time, "
            f"and so needs about {done.ram:,} bytes of RAM."
        )
    say(f"Verified: {done.verified} known inputs give the same bits as on this computer.")
    if others := [check for check in done.checks if check != "predictions"]:
        say(f"Also verified, bit for bit: {', '.join(others)}.")
    installed = "machine code from viper" if done.code == "viper" else done.code
    say(f"A prediction takes {done.microseconds:,.1f} us in {installed}.")
    if done.executable_ram:
        say(f"That code takes {done.executable_ram:,} bytes of executable RAM.")
    _explain_learning(done)
    if done.stored:
        from host_tools.cli.reports import describe_store

        say(describe_store(done.stored))
    restart = ", or wait for its watchdog," * done.watchdog
    say(f"The board is stopped: reset it{restart} to run its main.py. To use the model there:")
    say("", done.lines.rstrip("\n"))


def bench(
    model: Annotated[
        Path | None, Argument(metavar="[MODEL.unn]", help="By default, 4-6-3 and 64-32-10.")
    ] = None,
    port: Port = None,
    sample: Annotated[
        Path | None,
        Option("--input", metavar="DATA", help="Time its first sample; by default, noise."),
    ] = None,
    pixels: Pixels = None,
    learn: Annotated[
        bool, Option("--learn", help="Time a graph's learner too. A network's always is.")
    ] = False,
    weights_file: WeightsFile = None,
    code: Code = None,
) -> None:
    """Time every form of a model on a board."""
    from host_tools.cli import reports

    x = None
    if sample:
        from host_tools.train.evaluation import inputs_for

        if not model:
            raise ValueError("--input is for a model: name the model too")
        x = inputs_for(model, sample, pixels)[0]
    with _status("Connecting") as show:
        done = host_tools.bench(
            model, port, show, x=x, learn=learn, weights_file=weights_file, code=code
        )
    _introduce(done.port, done.facts)
    _explain(done.fallbacks)
    if done.timings:
        say(reports.describe_timings(done.timings))
    for form in done.too_large:
        say(f"Too large for this board's RAM: {form}")


def engine(
    output: Annotated[
        Path, Option("--output", "-o", metavar="micronn.mpy|micronn.py", help="The file to write.")
    ],
    arch: Annotated[
        str | None, Option("--arch", metavar="ARCH", help="mpy-cross's name for the board's CPU.")
    ] = None,
    form: Annotated[
        str, Option(metavar="16|8|float", help="The models that it must serve. A graph needs none.")
    ] = "16",
    force: Force = False,
) -> None:
    """Write the engine and the add-ons of one form, to copy by hand."""
    from host_tools.board.package import write_engine

    for path, size in write_engine(output, arch, form, force=force).items():
        say(f"Saved {path} ({size:,} bytes)")


def pull(
    name: Annotated[
        str | None, Argument(metavar="[MODEL.unn]", help="By default, the board's only model.")
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="By default, the same name.")
    ] = None,
    port: Port = None,
    force: Annotated[bool, Option("--force", help="Replace a different local file.")] = False,
) -> None:
    """Copy a model from a board."""
    with _status("Connecting") as show:
        pulled = host_tools.pull(
            name, output, port, force=force, progress=_transfer("Fetching", show)
        )
    say(f"Saved the board's {pulled.name} as {pulled.path}")
    if pulled.is_head:
        head = f"--head {shlex.quote(str(pulled.path))}"
        module = shlex.quote(Path(pulled.name.removesuffix(".new")).stem)
        say(
            "That is a graph's last layer. With the graph that you deployed as GRAPH.unn:",
            f"  micronn export GRAPH.unn {head} -o WHOLE.unn  # a model for eval and predict",
            f"  micronn deploy GRAPH.unn {head} --learn --name {module}  # to go on learning",
        )


def record(
    output: Annotated[
        str,
        Option("--output", "-o", metavar="DATA.csv|SOUNDS/", help="What to make or add to."),
    ],
    label: Annotated[str, Option(metavar="TEXT", help="What these samples are examples of.")],
    run: Annotated[
        Path | None, Option(metavar="SCRIPT.py", help="Run this in place of the board's program.")
    ] = None,
    channels: Annotated[
        str | None,
        Option(metavar="ax,ay,az", help="By default, from a printed header or the file."),
    ] = None,
    seconds: Annotated[float | None, Option(help="Stop after this long.")] = None,
    samples: Annotated[int | None, Option(help="Stop after this many.")] = None,
    port: Port = None,
) -> None:
    """Save the readings or the sound that a board prints, until Ctrl-C."""
    with _status("Waiting for the board to print readings") as show:
        done = host_tools.record(
            output,
            label,
            port=port,
            run=run,
            channels=channels.split(",") if channels else (),
            seconds=seconds,
            samples=samples,
            progress=lambda so_far: show(f"Recording: {so_far.samples:,} samples; Ctrl-C stops"),
        )
    numbers = f"s {done.number - done.captures + 1} to" * (done.captures > 1)
    what = ", ".join(done.channels)
    what += f", {done.samples / done.rate:.1f} s at {done.rate:,} Hz" if done.rate else ""
    say(f"Recording{numbers} {done.number}: {done.samples:,} samples of {what}")
    if done.skipped:
        say(f"Lines skipped as partial, garbled or not readings: {done.skipped:,}")
    say(f"Saved {done.path}")


def _introduce(port: str, facts: "Facts") -> None:
    say(f"{port}: {facts.machine}, version {facts.version}, {facts.arch or 'no viper'}")
    say(f"Free RAM: {facts.free_ram:,} bytes")
    if facts.free_executable_ram is not None:
        say(f"Free executable RAM: {facts.free_executable_ram:,} bytes")


def _explain(fallbacks: Iterable["Fallback"]) -> None:
    for fallback in fallbacks:
        say(f"Fell back from {fallback.code} to slower code: {fallback.cause}.")


def _explain_learning(done: "Deployment") -> None:
    if done.checkpoint:
        replay = f", and Replay about {done.replay_ram:,} more and its store" * bool(
            done.replay_ram
        )
        say(f"It needs about {done.ram:,} bytes of RAM to learn{replay}.")
    for name in done.orphans:
        say(
            f"The board's {name} has learnt, and the new module cannot restore it. "
            "It is still there, for `micronn pull`."
        )


@contextmanager
def _status(first: str) -> Iterator[Callable[[str], None]]:
    """A line on stderr that leaves no trace, and is not drawn unless that is a terminal."""
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status(first) as status:
        yield lambda text: status.update(Text(harmless(text)))


def _transfer(verb: str, show: Callable[[str], None]) -> Callable[[str, int, int], None]:
    return lambda name, done, total: show(f"{verb} {name}: {done:,} of {total:,} bytes")

"""The `micronn` command. Each command imports what it needs, so that --help is quick."""

import io
import json
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import host_tools
from host_tools import interrupts
from host_tools.cli import board_commands
from host_tools.cli.board_commands import (
    Force,
    Frozen,
    Head,
    NewLabels,
    Pixels,
    ReplayData,
    Room,
    label_list,
    one_or_all,
)
from host_tools.progress import Progress
from host_tools.terminal import say

_EXTRA_OF_MODULE = {"matplotlib": "plot", "onnx": "import", "PIL": "import", "tflite": "import"}

app = typer.Typer(
    help="Train small neural networks and put them on MicroPython boards.",
    add_completion=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

ModelPath = Annotated[Path, Argument(metavar="MODEL.unn", help="A model of any form.")]
DataPaths = Annotated[
    list[Path], Argument(metavar="DATA...", help="Tables, WAV files, folders, or a .zip.")
]
Samples = Annotated[
    list[Path], Argument(metavar="DATA...", help="Tables, arrays, images, WAV files, or folders.")
]
Output = Annotated[Path, Option("--output", "-o", metavar="FILE", help="The file to write.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Missing = Annotated[
    list[str] | None,
    Option(
        metavar="VALUE",
        help="A value that stands for no reading, or COLUMN=VALUE; "
        "none takes every number as real. Repeatable.",
    ),
]
Columns = list[str] | None


def _column(text: str) -> object:
    return Option(metavar="COLUMN", help=text)


@app.command()
def demo() -> None:
    """Train on the iris flowers, export the model and run it."""
    from host_tools.cli.demo import demo

    say(demo())


@app.command()
def train(
    data: DataPaths,
    output: Output,
    target: Annotated[
        Columns, _column("What to predict, by name or number; else label, or the last. Repeatable.")
    ] = None,
    inputs: Annotated[Columns, _column("Use only these as inputs. Repeatable.")] = None,
    ignore: Annotated[Columns, _column("Not an input. Repeatable.")] = None,
    keep: Annotated[Columns, _column("An input, though it would be left out. Repeatable.")] = None,
    missing: Missing = None,
    group: Annotated[str | None, _column("Hold out whole groups, such as recordings.")] = None,
    task: Annotated[
        str | None,
        Option(metavar="classify|regress|anomaly", help="By default, told from the target."),
    ] = None,
    window: Annotated[
        int | None, Option(metavar="N", help="Learn from features of N readings on end.")
    ] = None,
    hop: Annotated[
        int | None, Option(metavar="N", help="Readings between answers; half a window by default.")
    ] = None,
    extras: Annotated[
        str | None,
        Option(
            metavar="NAMES",
            help="A window's extra features: none, or some of bands,relations,spectrum. "
            "By default, those that clearly help.",
        ),
    ] = None,
    gestures: Annotated[
        bool | None,
        Option(
            "--gestures/--no-gestures",
            help="Learn each capture as one gesture. By default, told from the data.",
        ),
    ] = None,
    room: Annotated[
        int | None,
        Option(metavar="N", help="Save the 16-bit form, ready to gain N classes on a board."),
    ] = None,
    sound: Annotated[
        str | None,
        Option(
            metavar="separate|steady", help="The kind of sound; by default, told from the files."
        ),
    ] = None,
    hidden: Annotated[
        str | None, Option(metavar="16,8", help="Units of each hidden layer.")
    ] = None,
    activation: Annotated[
        str | None, Option(metavar="relu|tanh|sigmoid", help="relu to classify, tanh to regress.")
    ] = None,
    holdout: Annotated[
        float | None,
        Option(
            metavar="SHARE", help="Score this share and never learn it. By default all is learnt."
        ),
    ] = None,
    seed: Annotated[int, Option(help="Sets the split and the first weights.")] = 0,
    plot: Annotated[Path | None, Option(metavar="FILE.png", help="Draw the results.")] = None,
    force: Force = False,
) -> None:
    """Train a network on tables, recordings of motion, or sounds."""
    from host_tools.cli import reports
    from host_tools.train.trainer import train

    with _progress("Training") as progress:
        training = train(
            one_or_all(data),
            target or (),
            output,
            inputs=inputs or (),
            missing=missing or (),
            ignore=ignore or (),
            keep=keep or (),
            group=group,
            task=task,
            window=window,
            hop=hop,
            extras=None if extras is None else _extras(extras),
            gestures=gestures,
            room=room,
            sound=sound,
            hidden=None if hidden is None else _layer_sizes(hidden),
            activation=activation,
            holdout=holdout,
            seed=seed,
            plot=plot,
            force=force,
            progress=progress,
        )
    say(reports.describe_training(training))
    say(f"Saved {output}" + (f" and {plot}" if plot else ""))


@app.command()
def predict(
    model: ModelPath, data: Samples, missing: Missing = None, pixels: Pixels = None
) -> None:
    """Print a prediction for each sample, as CSV."""
    from host_tools.cli import reports

    with _progress("Predicting") as progress:
        predictions = host_tools.predict(model, one_or_all(data), progress, missing or (), pixels)
    say(*predictions.attrs["remarks"], file=sys.stderr)
    reports.write_predictions(predictions)


@app.command("eval")
def evaluate(
    model: ModelPath,
    data: Samples,
    target: Annotated[Columns, _column("The right answers; by default as in training.")] = None,
    missing: Missing = None,
    pixels: Pixels = None,
    as_json: AsJson = False,
) -> None:
    """Score a model on data that has the right answers."""
    from host_tools.cli import reports

    with _progress("Scoring") as progress:
        evaluation = host_tools.evaluate(
            model, one_or_all(data), target or (), progress, missing or (), pixels
        )
    if as_json:
        say(json.dumps(evaluation.as_dict()))
    else:
        scores = reports.describe_scores(evaluation.scores, evaluation.unit)
        say(*evaluation.remarks, scores)


@app.command()
def inspect(model: ModelPath, as_json: AsJson = False) -> None:
    """Show a model's shape, and the flash and RAM that it needs."""
    from host_tools.cli import reports

    facts = host_tools.inspect(model)
    say(json.dumps(facts) if as_json else reports.describe_model(facts))


@app.command()
def export(
    model: ModelPath,
    output: Output,
    bits: Annotated[
        int | None, Option(metavar="8|16", help="By default 16; for a graph, 8 if faithful.")
    ] = None,
    arch: Annotated[
        str | None, Option("--arch", metavar="ARCH", help="mpy-cross's name for the board's CPU.")
    ] = None,
    firmware: Annotated[
        str | None,
        Option(
            metavar="1.22", help="The board's MicroPython, for an .mpy; by default 1.23 or later."
        ),
    ] = None,
    weights_file: Annotated[
        bool, Option("--weights-file", help="Keep a graph's weights in a file, to save RAM.")
    ] = False,
    learn: Annotated[bool, Option("--learn", help="Compile a module that can learn.")] = False,
    room: Room = None,
    frozen: Frozen = None,
    labels: NewLabels = None,
    head: Head = None,
    replay: ReplayData = None,
    force: Force = False,
) -> None:
    """Write the integer form (.unn) or a compiled module (.py, .mpy)."""
    from host_tools.cli import reports

    integer = host_tools.export(
        model,
        output,
        bits,
        arch,
        firmware=firmware,
        weights_file=weights_file,
        learn=learn,
        room=room,
        frozen=frozen,
        labels=label_list(labels),
        head=head,
        replay=host_tools.Examples(one_or_all(replay)) if replay else None,
        force=force,
    )
    say(*reports.describe_export(integer, output, arch, weights_file, learn))


@app.command("import")
def import_model(
    source: Annotated[Path, Argument(metavar="MODEL.onnx|MODEL.tflite")],
    output: Output,
    calibrate: Annotated[
        Path | None,
        Option(
            metavar="DATA", help="Typical inputs, for quantising: tables, arrays, images or WAVs."
        ),
    ] = None,
    labels: Annotated[
        str | None, Option(metavar="a,b,c", help="A classifier's labels, in its outputs' order.")
    ] = None,
    pixels: Pixels = None,
    shape: Annotated[
        str | None,
        Option(metavar="32x3", help="Take samples whose channels are at the other end."),
    ] = None,
    bgr: Annotated[
        bool, Option("--bgr", help="Make a model of blue, green and red take RGB.")
    ] = False,
    dequantize: Annotated[
        bool, Option("--dequantize", help="Give the float form of a quantised model.")
    ] = False,
    sound: Annotated[
        str | None,
        Option(metavar="FRONT_END", help="Take sound, as mlperf, tensorflow or librosa make it."),
    ] = None,
    missing: Missing = None,
    force: Force = False,
) -> None:
    """Convert an ONNX or TFLite model."""
    from host_tools import files, models
    from host_tools.board.inspection import summary
    from host_tools.cli import reports

    files.check_output(output, (".unn",), source, calibrate, force=force)
    names = label_list(labels)
    remarks: list[str] = []
    with _progress("Importing") as progress:
        model = host_tools.import_model(
            source,
            calibrate,
            names,
            remarks.append,
            missing or (),
            pixels=pixels,
            shape=None if shape is None else _shape(shape),
            bgr=bgr,
            dequantize=dequantize,
            sound=sound,
            progress=progress,
        )
    models.save_model(model, output)
    facts = summary(model)
    say(*remarks, reports.describe_model(facts), *reports.describe_losses(model))
    say(*reports.next_steps(facts, output), f"Saved {output}")


app.command()(board_commands.deploy)
app.command()(board_commands.pull)
app.command()(board_commands.record)
app.command()(board_commands.bench)
app.command()(board_commands.engine)


@contextmanager
def _progress(title: str) -> Iterator[Progress]:
    """A progress bar, at each step of which a Ctrl-C that a library swallowed stops the work."""
    from host_tools.cli import reports

    def advance(share: float) -> None:
        interrupts.check()
        show(share)

    with reports.progress_bar(title) as show:
        yield advance
    interrupts.check()


def _extras(text: str) -> list[str]:
    return [] if text == "none" else [name.strip() for name in text.split(",")]


def _layer_sizes(text: str) -> list[int]:
    try:
        return [int(size) for size in text.split(",")]
    except ValueError:
        raise ValueError(f"--hidden takes numbers of units, like 16,8, not {text!r}") from None


def _shape(text: str) -> list[int]:
    try:
        return [int(length) for length in text.lower().replace(",", "x").split("x")]
    except ValueError:
        raise ValueError(f"--shape takes lengths, like 32x3, not {text!r}") from None


def run(arguments: Sequence[str] | None = None) -> int:
    """Run a command. This is the one place where an expected failure becomes a line on stderr."""
    arguments = list(sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # not every terminal has every label
    command = typer.main.get_command(app)
    try:
        interrupts.check()
        with command.make_context("micronn", arguments) as context:
            command.invoke(context)
        sys.stdout.flush()
    except typer.Exit as stop:
        return stop.exit_code
    except typer.TyperException as error:
        return _fail(f"{error.format_message()} (see --help)", error.exit_code)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes on exit
        return _fail("the output was closed before its end", 141)
    except ModuleNotFoundError as error:
        if not (extra := _EXTRA_OF_MODULE.get(str(error.name).partition(".")[0])):
            raise
        return _fail(f'this needs {error.name}: in the micronn folder, pip install ".[{extra}]"')
    except MemoryError:
        return _fail("this computer ran out of memory")
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except ValueError as error:
        return _fail(str(error))
    return 0


def _fail(message: str, status: int = 1) -> int:
    from host_tools.data.cells import tidy

    say(f"micronn: {tidy(message)}", file=sys.stderr)
    return status

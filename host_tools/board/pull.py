"""`micronn pull`: bringing a model home from a board."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from host_tools.board import BoardError
from host_tools.board.installation import SPARE, FileProgress
from host_tools.board.link import Board, connect
from host_tools.files import check_output, replacing
from host_tools.graph import file as graph_file
from host_tools.graph.model import GraphModel
from host_tools.models import AnyModel
from host_tools.ownership import WEIGHTS_SUFFIX, model_in
from host_tools.transfer import fingerprint_in

_COMPILED = ".mpy", ".py", WEIGHTS_SUFFIX
_NO_WAY_BACK = (
    "A graph, like any compiled model, is on the board as a module that does not change: "
    "use the .unn file that you deployed, or pull the .unn file in which a learner has saved"
)


@dataclass(frozen=True)
class Pulled:
    """What `pull` fetched."""

    name: str  # on the board
    path: Path
    model: AnyModel

    @property
    def is_head(self) -> bool:
        """Whether it is only the last layer of a graph, which `export` takes as its `head`."""
        return bool(fingerprint_in(self.model))


def pull(
    name: str | None = None,
    output: str | Path | None = None,
    port: str | None = None,
    *,
    force: bool = False,
    progress: FileProgress | None = None,
) -> Pulled:
    """Copy the model `name`, or the only one on the board, to `output`, or to its own name here.

    As on the board, its spare is taken if the file itself is missing or damaged. A different file
    at `output` is replaced only with `force`. The board's program is stopped, and its variables
    are left as they are.

    A graph's head never replaces a graph. Where its own name would, it is saved as NAME_head.unn.
    """
    if name and name.endswith(_COMPILED):
        raise ValueError(f"{name} is not a .unn file. {_NO_WAY_BACK}")
    with connect(port) as board, board.aside():
        name = name or _only_model(board)
        path = Path(output or Path(name.removesuffix(SPARE)).name)
        name, data, model = fetch(board, name, progress)
    if fingerprint_in(model) and _is_graph(path):
        if output:
            raise FileExistsError(
                f"{path} is a graph, and the board's {name} is only a graph's last layer, "
                "which is no use without it: choose another name with -o"
            )
        path = path.with_stem(f"{path.stem}_head")
    check_output(path, (".unn",), force=True)  # the stricter rule is below
    if path.exists() and path.read_bytes() != data and not force:
        raise FileExistsError(
            f"{path} exists and differs from the board's: choose another name with -o, "
            "or replace it with --force"
        )
    with replacing(path) as temporary:
        temporary.write_bytes(data)
    return Pulled(name, path, model)


def _is_graph(path: Path) -> bool:
    return path.is_file() and path.read_bytes().startswith(graph_file.START)


def models_on(board: Board) -> list[str]:
    """The names of the .unn files in its top folder, and of any that has only its spare."""
    names = {name.removesuffix(SPARE) for name in board.names()}
    return sorted(name for name in names if name.endswith(".unn"))


def _only_model(board: Board) -> str:
    models = models_on(board)
    if not models:
        has_modules = any(name.endswith(_COMPILED) for name in board.names())
        raise BoardError(
            "the board has no .unn file in its top folder: name the model to pull"
            + f". {_NO_WAY_BACK}" * has_modules
        )
    if len(models) > 1:
        raise BoardError(f"the board has several models ({', '.join(models)}): name one")
    return models[0]


def fetch(
    board: Board, name: str, progress: FileProgress | None = None
) -> tuple[str, bytes, AnyModel]:
    """The name, contents and model of the first of a file and its spare that loads."""
    problems = []
    for candidate in filter(board.stat, (name, name + SPARE)):
        data = board.get(candidate, progress and partial(progress, candidate))
        try:
            read = GraphModel.from_bytes if data.startswith(graph_file.START) else model_in
            return candidate, data, read(data, f"{candidate} on the board")
        except ValueError as error:
            if "newer format" in str(error):  # it is whole, so its spare is an older model
                raise
            problems.append(str(error))
    if problems:
        raise ValueError(problems[0])
    stem = name.removesuffix(".unn")
    is_compiled = any(board.stat(stem + suffix) for suffix in _COMPILED)
    raise BoardError(f"there is no {name} on the board" + f". {_NO_WAY_BACK}" * is_compiled)

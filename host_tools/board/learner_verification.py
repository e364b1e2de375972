"""Checking that a compiled learner learns, saves and restores as the engine does here."""

from array import array
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace

from host_tools.board.graph_verification import GraphTrial
from host_tools.board.link import Board
from host_tools.board.staging import STAGING, run_staged
from host_tools.board.verification import LEARNING, SENDING, Stage, Trial, Verdict
from host_tools.models import model_bytes
from host_tools.transfer import Transfer
from micronn_integer import IntegerNetwork

# A file ends in the checksum of all that was written. SHA-256 would take more RAM.
_SAVING = f"""
def save():
    model.save("{STAGING}/trial")
    with open("{STAGING}/trial", "rb") as file:
        print(file.seek(-4, 2))
        show(file.read(4))
"""
_REPLAYING = """
def replay_of():
    from micronn_replay import Replay
    try:
        return Replay(model, 1)
    except ValueError:  # it has a store already
        return Replay(model)
def replay(x, label):
    try:
        print(store.learn(x, model.labels[label]))
    except ValueError:
        print("refused")
"""
_AS_THE_HEAD = """
class Head:
    inputs = array("i", range(model.sizes[0]))
    def features(self, x):
        return x
    def __getattr__(self, name):
        return getattr(whole, "learn_features" if name == "learn" else name)
whole, model = model, Head()
"""


class LearnerTrial(Trial):
    """`checkpoint` is the path of the model's own .unn file on the board."""

    def __init__(
        self,
        board: Board,
        model: IntegerNetwork,
        open_model: Callable[[], None],
        is_ram_short: bool,
        checkpoint: str,
        replays: bool,
    ) -> None:
        super().__init__(board, model, open_model, True, is_ram_short)
        self._checkpoint, self._replays = checkpoint, replays
        self._replayed = [self.inputs[0], self.inputs[-1]]

    def _learning_stages(self) -> list[Stage]:
        stages = [(LEARNING + _SAVING, self._compare_learning)]
        return stages + [(_REPLAYING, self._compare_replay)] * self._replays

    def _compare_learning(self) -> None:
        super()._compare_learning()
        self._desktop["model"] = deepcopy(self._model)
        self._expect("", f"model.restore({self._checkpoint!a})", "checkpoints")
        self._compare_state("checkpoints")

    def _compare_replay(self) -> None:
        """Each lesson's loss depends on the rehearsal that came before it."""
        exec("store = replay_of()", self._desktop)
        run_staged(self._board, "store = replay_of()\n")
        for lesson in range(4):
            x = self._given(self._replayed[lesson % len(self._replayed)])
            self._run(f"replay({x}, {lesson % 2})", "replay")

    def _compare_state(self, what: str) -> None:
        data = model_bytes(self._desktop["model"])
        self._expect(" ".join(map(str, [len(data) - 4, *data[-4:]])), "save()", what)


class HeadTrial(LearnerTrial):
    """A graph that learns: its frozen layers, then the whole, and then its head alone."""

    def __init__(
        self,
        board: Board,
        model: Transfer,
        open_model: Callable[[], None],
        is_ram_short: bool,
        checkpoint: str,
        replays: bool,
    ) -> None:
        def open_head() -> None:
            open_model()
            board.exec(_AS_THE_HEAD)

        super().__init__(board, model.head, open_head, is_ram_short, checkpoint, replays)
        self._transfer = model
        self._frozen = GraphTrial(board, model.frozen, open_model, "features")

    def run(self) -> Verdict:
        verdict = self._frozen.run()
        self._compare_whole()
        self._go_through(self._learning_stages())
        return replace(verdict, passed=tuple(self.passed))

    def _compare_whole(self) -> None:
        """The desktop's head stands for the whole, so its `codes` are the input's features."""
        head = self._desktop["model"]
        (head.codes,) = self._transfer.features([self._frozen.first_pattern()]).tolist()
        self._replayed = [array("i", head.codes)]  # a store packs only what the graph can give
        exec(SENDING, self._desktop)
        self._run(LEARNING)
        self._run(f"learn(model.codes, {self._answer(0, self.inputs[0])})", "learning")
        self._run("show(model.forward_fixed(model.codes))", "predictions")
        self._desktop["model"] = deepcopy(self._model)

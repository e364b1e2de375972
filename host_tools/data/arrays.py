"""Reading NumPy's .npy and .npz files into a model's rows, and any answers that they hold."""

import math
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import filterfalse
from pathlib import Path
from tokenize import TokenError

import numpy as np

from host_tools.channels import in_order
from host_tools.data.archives import shown
from host_tools.data.cells import listed, tidy
from host_tools.data.naming import naming_of
from host_tools.data.stacks import Stack, StackFiles, check_size

# What NumPy's parser of headers, and zipfile, raise on damage.
_DAMAGE = (
    *(EOFError, OSError, OverflowError, RuntimeError, SyntaxError, TokenError, TypeError),
    *(ValueError, zipfile.BadZipFile, zlib.error),
)
_OF_ANSWERS = re.compile(r"ys?|labels?|targets?|class(es)?|answers?|outputs?")
_SPLIT = re.compile(r"(?<![a-z])(train|test|val)(?:ing|id|idation)?(?![a-z])")


@dataclass(frozen=True, eq=False)
class _Named:
    name: str
    path: Path
    values: np.ndarray

    @property
    def names_answers(self) -> bool:
        return bool(_OF_ANSWERS.fullmatch(_SPLIT.sub("", self.name.lower()).strip("_- ")))

    @property
    def split(self) -> str:
        """The part of a data set that it names, if any."""
        return "".join(_SPLIT.findall(self.name.lower())[:1])


def read_arrays(
    files: StackFiles, shape: Sequence[int], known: Sequence[str | int] = (), split: str = "train"
) -> Stack:
    """Of several parts of a data set, as in x_train and x_test, only `split` is taken."""
    arrays = [array for path in files.paths for array in _arrays_in(path)]
    check_size(files.source, sum(array.values.nbytes for array in arrays))
    inputs, remarks = _samples_among(arrays, shape, files.source), list(files.remarks)
    others = list(filterfalse(set(inputs).__contains__, arrays))
    wanted = [array for array in inputs if array.split == split]
    if wanted and len(wanted) < len(inputs):
        inputs = wanted
        remarks.append(f"Took only {listed([array.name for array in inputs], 3)}.")
    parts = [fitted(array.values, shape, array.name, remarks) for array in inputs]
    paths, counts = [array.path for array in inputs], list(map(len, parts))
    stack = Stack(files.source, np.concatenate(parts) if parts[1:] else parts[0])
    answers = [_answers_to(*pair, others) for pair in zip(inputs, counts, strict=True)]
    if all(answers) and len(set(answers)) == len(inputs):
        stack.answers = np.concatenate([np.atleast_1d(array.values) for array in answers if array])
    elif labels := naming_of(paths, known).labels:
        stack.answers = np.repeat(np.array(labels, object), counts)
    if len(set(paths)) > 1:
        stack.files = np.repeat(list(map(shown, paths)), counts).tolist()
        if unused := [array.name for array in others if array not in answers]:
            remarks.append(f"Left out {listed(unused, 3)}: not samples of shape {list(shape)}.")
    stack.remarks = list(dict.fromkeys(remarks))
    return stack


def _samples_among(arrays: list[_Named], shape: Sequence[int], source: str) -> list[_Named]:
    """An autoencoder's answers have the shape of its samples, so their names count too."""
    size = math.prod(shape)
    fitting = [array for array in arrays if _holds_samples(array.values, size)]
    if not fitting:
        found = [f"{a.name} {list(a.values.shape)} of {a.values.dtype}" for a in arrays[:5]]
        raise ValueError(
            f"the model takes samples of shape {list(shape)}, "
            f"but {source} holds {tidy(', '.join(found)) or 'nothing'}"
        )
    fitting = [array for array in fitting if not array.names_answers] or fitting
    # With as many samples as inputs, the labels beside them have the shape of one sample.
    square = {array.path for array in fitting if array.values.size == size * size > 1}
    return [array for array in fitting if array.path not in square or array.values.size > size]


def fitted(values: np.ndarray, shape: Sequence[int], name: str, remarks: list[str]) -> np.ndarray:
    """One sample or many, as [sample, input]. Their channels move to where the model has them."""
    is_one = values.size == math.prod(shape)
    return in_order(values[None] if is_one else values, shape, tidy(name), remarks)


def _holds_samples(values: np.ndarray, size: int) -> bool:
    fits = values.size == size or math.prod(values.shape[1:]) == size
    return values.dtype.kind in "biuf" and values.size > 0 and fits


def _answers_to(inputs: _Named, count: int, others: list[_Named]) -> _Named | None:
    """The other array with as many rows, from the same file or part where there is a choice."""
    found = [array for array in others if len(np.atleast_1d(array.values)) == count]
    found = [array for array in found if array.path == inputs.path] or found
    found = [array for array in found if array.split == inputs.split] or found
    found = [array for array in found if array.names_answers] or found
    return found[0] if len(found) == 1 else None


def _arrays_in(path: Path) -> list[_Named]:
    with path.open("rb") as file:
        if file.read(2) != b"PK":
            with _as_numpys(path):  # a map checks the header's sizes against the file's
                return [_Named(path.stem, path, np.array(np.lib.format.open_memmap(path, "r")))]
    with _as_numpys(path):
        archive = np.load(path)
    with archive:
        check_size(str(path), sum(entry.file_size for entry in archive.zip.infolist()))
        with _as_numpys(path):
            return [_Named(name, path, np.asarray(archive[name])) for name in archive.files]


@contextmanager
def _as_numpys(path: Path) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        fault = "is damaged, or is not NumPy's"
        if re.search("Object arrays|Python objects", str(error)):
            fault = "holds pickled objects, which could run any code: save numbers or strings"
        raise ValueError(f"{tidy(str(path))} {fault}") from None

"""From a row with words in it to a model's inputs: each word that was trained on has an input."""

import json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def _plain(word: "Any") -> str:
    return "".join(str(word).lower().split())


class Words:
    """Encodes rows such as [21.5, "north"] for a model of any form that was trained on text.

    `words` has the words of each column, and none for a column of numbers.
    """

    def __init__(self, model: "Any") -> None:
        notes = getattr(model, "notes", "")
        self.words = json.loads(notes).get("words", []) if notes.startswith("{") else []
        if not self.words:
            raise ValueError("the model takes no words: give it the numbers as they are")
        self._places = []  # for each column, the input of each of its words
        self._latest = []  # for each column, the input that it set last
        size = 0
        for words in self.words:
            places = {_plain(word): size + i for i, word in enumerate(words)}
            places.update({word: size + i for i, word in enumerate(words)})
            self._places.append(places)
            self._latest.append(size)
            size += len(words) or 1
        if size != (model.sizes[0] if hasattr(model, "sizes") else len(model.inputs)):
            raise ValueError("the model's inputs do not match its words")
        self._inputs = [0] * size  # a list holds whole numbers and floats alike

    def encode(self, row: "Any") -> "Any":
        """The model's inputs, in a list that the next call overwrites.

        A word is matched whatever its case and spaces, though only its exact spelling allocates
        nothing. A word that the model has not seen raises ValueError.
        """
        inputs, latest = self._inputs, self._latest
        if isinstance(row, str) or len(row) != len(latest):
            raise ValueError("a row must be a list of %d values" % len(latest))
        for column in range(len(latest)):
            value, places = row[column], self._places[column]
            if places:
                place = places[value] if value in places else self._find(column, value)
                inputs[latest[column]] = 0
                latest[column] = place
                inputs[place] = 1
            elif isinstance(value, str):
                raise ValueError("row[%d] must be a number, not %r" % (column, value))
            else:
                inputs[latest[column]] = value
        return inputs

    def _find(self, column: int, word: "Any") -> int:
        place = self._places[column].get(_plain(word))
        if place is None:
            raise ValueError("row[%d] is %r, not one of %r" % (column, word, self.words[column]))
        return place

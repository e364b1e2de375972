# Trains an iris classifier from nothing, with one flower in RAM at a time.
#
#     mpremote cp micronn/*.py firmware/iris/iris.csv : + run firmware/iris_learn/main.py

import micronn

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

TABLE = "iris.csv"
MODEL = "iris_learnt.unn"
RANGES = [(40, 80), (20, 45), (10, 70), (0, 25)]  # millimetres; rough is enough
TRAINING, HELD_OUT = 30, 20  # flowers of each species
PASSES = 90


def parse(line: bytes) -> "tuple[list[int], str]":
    *measurements, species = line.decode().strip().split(",")
    return [int(cell) for cell in measurements], species


def find_species(table: "Any") -> "dict[str, int]":
    # Where the first flower of each species is.
    starts: dict[str, int] = {}
    table.readline()  # the header
    while True:
        position, line = table.tell(), table.readline()
        if not line.strip():
            return starts
        starts.setdefault(parse(line)[1], position)


def flowers(table: "Any", cursors: "list[int]", each: int) -> "Iterator[tuple[list[int], str]]":
    # The table is sorted, and a network that meets one species at a time forgets the others. So
    # read a flower at each cursor in turn, and move that cursor on.
    for _ in range(each):
        for i, position in enumerate(cursors):
            table.seek(position)
            line = table.readline()
            cursors[i] = position + len(line)
            yield parse(line)


def main() -> None:
    with open(TABLE, "rb") as table:
        starts = find_species(table)
        labels = sorted(starts)
        model = micronn.IntegerNetwork([len(RANGES), 6, len(labels)], RANGES, labels=labels)
        for done in range(1, PASSES + 1):
            cursors = [starts[species] for species in labels]
            loss = sum(model.learn(x, species) for x, species in flowers(table, cursors, TRAINING))
            if done == 1 or done % 10 == 0:
                print("pass %d: loss %.3f" % (done, loss / 4096 / TRAINING / len(labels)))
        # The cursors now stand at the flowers that it has not seen.
        right = sum(model.predict(x) == species for x, species in flowers(table, cursors, HELD_OUT))
    print("%d of %d held-out flowers are right" % (right, HELD_OUT * len(labels)))
    model.save(MODEL)
    print("saved", MODEL)


main()

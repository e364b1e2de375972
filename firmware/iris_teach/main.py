# A compiled learner that takes lessons and new classes over the serial port, and keeps them across
# resets. Type four lengths in whole millimetres for an answer, or add a name to teach it:
#
#     51 35 14 2
#     51 35 14 2 setosa
#
#     micronn deploy firmware/iris/iris.unn --learn --room 2 --replay firmware/iris/iris.csv
#     mpremote cp firmware/iris_teach/main.py : + reset + repl

import iris

from micronn_replay import Replay

CHECKPOINT = "iris.unn"  # deploy sends the first one


def teach(replay: Replay, lengths: "list[int]", species: str) -> None:
    if species not in iris.labels:
        iris.add_class(species)
        print("new class:", species)
    replay.learn(lengths, species)
    replay.rehearse(20)
    iris.save(CHECKPOINT)
    print("saved after", iris.steps, "steps")


def main() -> None:
    iris.restore(CHECKPOINT)
    replay = Replay(iris)
    print("I know", ", ".join(iris.labels))
    while True:
        words = input("> ").split()
        try:
            lengths = [int(word) for word in words[:4]]
            if words[4:]:
                teach(replay, lengths, " ".join(words[4:]).lower())  # Setosa is no new class
            else:
                print(iris.predict(lengths))
        except (OSError, ValueError) as error:  # the last checkpoint stays as it is
            print("error:", error)


main()

"""What `micronn demo` runs on MicroPython, beside the model and its flowers."""

import json

import micropython

import micronn


def main() -> None:
    model = micronn.load("iris.unn")
    with open("flowers.json") as file:
        flowers = json.load(file)
    right = 0
    for *millimetres, species in flowers:
        micropython.heap_lock()  # any allocation would now raise MemoryError
        right += model.predict(millimetres) == species
        micropython.heap_unlock()
    print("%d of %d right, in %s" % (right, len(flowers), "viper" if model.native else "bytecode"))


main()

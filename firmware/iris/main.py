# Classify Fisher's irises with the heap locked, as an interrupt would.
# Copy the files of this folder and of micronn/ to a board.

import time

import micropython

import micronn


def main() -> None:
    model = micronn.load("iris.unn")
    flowers = right = spent = 0
    with open("iris.csv") as table:
        table.readline()  # the header
        for line in table:
            *millimetres, species = line.strip().split(",")
            for i, length in enumerate(millimetres):
                model.inputs[i] = int(length)

            started = time.ticks_us()
            micropython.heap_lock()  # any allocation would now raise MemoryError
            answer = model.predict(model.inputs)
            micropython.heap_unlock()
            spent += time.ticks_diff(time.ticks_us(), started)

            if flowers % 50 == 0:
                print(list(model.inputs), "is", answer)
            flowers += 1
            right += answer == species
    code = "viper" if model.native else "bytecode"
    print("%d of %d right, in %s, at %.1f us each" % (right, flowers, code, spent / flowers))


main()

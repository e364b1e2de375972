# Says whether the camera sees a person, whenever that changes. Its loop allocates nothing.
#
# The model is MLPerf Tiny's, from github.com/mlcommons/tiny, where it is in
# benchmark/training/visual_wake_words/trained_models:
#
#     micronn import vww_96_int8.tflite --labels "no person,person" -o person.unn
#     micronn deploy person.unn

import person  # first, while the heap is in one piece

# isort: split
import frames
import pixels


def main() -> None:
    shown = None
    while True:
        frame = frames.capture()
        if frame is None:
            continue
        pixels.to_codes(frame, frames.WIDTH, frames.HEIGHT, frames.HIGH_BYTE_FIRST, person.codes)
        answer = person.predict(person.codes)
        if answer != shown:
            print(answer)
            shown = answer


main()

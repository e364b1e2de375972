"""Words that tell a person from a label in a file's name: walk_anna is not like walk_fast."""

import re

_GIVEN_NAMES = """
    aaron adam ahmed aisha alan albert alberto alejandro alex alexander ali alice amanda amir amit
    amy ana andre andrea andreas andrew andy angela ann anna anne anthony antonio arjun barbara ben
    benjamin beth bob brian bruno carl carla carlos carol caroline charles charlie chen chris
    christian christine claire clara claudia dan daniel dave david deepak diana diego dmitri eduardo
    elena elizabeth ella emily emma eric erik eva eve fatima felix fernando florian francesco frank
    fred gabriel george giovanni giulia greg hannah hans harry hassan helen henry hiroshi hugo ian
    igor ivan jacob jake james jan jane jason javier jean jeff jennifer jens jessica jim joao joe
    johannes john jonas jorge jose joseph josh juan julia julie karen karl kate ken kevin kim lars
    laura lea lee lena leo li liam linda lisa luca lucas lucy luis lukas luke manuel marc marco
    maria marie mario markus marta martin mary matt matteo matthew mei mia michael michel miguel
    mike mohammed muhammad nick nicolas nina noah olga oliver olivia omar oscar pablo paolo patrick
    paul paula pedro pete peter philip pierre priya rachel rahul raj ravi richard rob robert
    roberto ryan sam samuel sandra sara sarah sebastian sergei simon sofia sophie stefan stephen
    steve susan theo thomas tim tobias tom tony victor wang wei william yuki yusuf zhang zoe
"""
# What people do before a sensor, or say to a microphone.
_ACTIONS = """
    bike circle clap climb cycle downstairs drink drive eat fall flex flick idle jog jump knock lay
    lie lying nod punch rest ride ring run shake sit sleep slope snake snap squat stair stand still
    swim swing swipe tap tilt twist type updown upstairs walk wave whistle wing yes no go stop
    zero one two three four five six seven eight nine
"""
# What makes two labels of one word, or says where and with what a recording was made.
_QUALIFIERS = """
    left right up down back backward forward front top bottom side in out inner outer inside outside
    indoor outdoor cw ccw clockwise anticlockwise counterclockwise horizontal vertical north south
    east west fast slow quick high low mid medium big small large long short hard soft light heavy
    loud quiet near far hot cold warm wet dry on off open close closed full half empty single double
    normal abnormal anomaly ok good bad healthy fault faulty broken worn loose blocked balanced
    unbalanced imbalance load loaded unloaded noise noisy clean red green blue black white yellow
    first second third last min max morning evening night home office lab room road grass treadmill
    once twice triple wide narrow tight strong weak gentle
    acc accel accelerometer gyr gyro gyroscope mag magnetometer imu mic audio img image phone watch
    wrist ankle chest waist hip hand arm leg head pocket fan pump motor valve bearing door window
"""
_GIVEN = frozenset(_GIVEN_NAMES.split())
_QUALIFYING = frozenset(_QUALIFIERS.split())
_ACTION = re.compile(f"({'|'.join(_ACTIONS.split())})(s|.?ing)?")


def is_given_name(word: str) -> bool:
    return word.lower() in _GIVEN


def is_action(word: str) -> bool:
    return _ACTION.fullmatch(word.lower()) is not None


def is_common(word: str) -> bool:
    return word.lower() in _QUALIFYING or is_action(word)

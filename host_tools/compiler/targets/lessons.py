"""The start and the end of a learner's `learn`, in machine code. See runtime/lessons.py."""

from host_tools.compiler.code import Expression, Jump, Label, Learning, Load
from host_tools.compiler.targets.objects import Firmware, Plan, boxed, data_of

_Y = 2  # among the arguments


def take(firmware: Firmware, plan: Plan, learning: Learning) -> None:
    """Take up any new rate, and y. Python is called only for what is not one of the very labels."""
    code, taken = firmware.code, Label("taken")
    rate = firmware.value_of(code, plan["globals()"], plan['"rate"'])
    with code.when(rate.differs_from(Load(data_of(code, plan["_rates"])))):
        firmware.result_of(code, plan["_take_rate"], None)
    if learning.classes:
        labels, y = data_of(code, plan["classes"]), code.let("y", firmware.argument(_Y))
        number = code.let("number", 0)
        with code.each(learning.classes) as i:
            with code.when(y.equals(Load(labels.moved(0, ((i, 1),))))):
                code.store(learning.lesson, number)
                code.add(Jump(taken))
            code.assign(number, number + 1)
    firmware.result_of(code, plan["_aim"], _Y)
    code.add(taken)


def loss(firmware: Firmware, plan: Plan, learning: Learning) -> Expression:
    code = firmware.code
    result = code.let("loss", Load(learning.lesson))
    with code.when(result < 0):
        firmware.result_of(code, plan["_refuse"], None)
    return boxed(result)

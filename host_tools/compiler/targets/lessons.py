"""The start and the end of a learner's `learn`, in machine code. See runtime/lessons.py."""

from collections.abc import Iterator
from contextlib import contextmanager

from host_tools.compiler.code import TRIES, Jump, Label, Learning, Load
from host_tools.compiler.targets.network import Network
from host_tools.compiler.targets.objects import Firmware, Plan, boxed, data_of

_Y = 2  # among the arguments


@contextmanager
def around(firmware: Firmware, plan: Plan, learning: Learning, network: Network) -> Iterator[None]:
    """For the block that runs the network. Only a call that is not a step goes on past it."""
    code, predicted = firmware.code, Label("predicted")
    code.assign(learning.learns, plan["learns"] >> 1)
    with code.until_zero(tries := code.let("tries", -TRIES)):
        with code.when(learning.learns.differs_from(0)):
            _take(firmware, plan, learning)
        yield
        with code.when(learning.learns.equals(0)):
            code.add(Jump(predicted))
        loss = code.let("loss", Load(learning.lesson))
        with code.when((loss >> 31).equals(0)):
            code.assign(network.result, boxed(loss))
            code.add(Jump(network.leave))
        code.assign(tries, tries + 1)
    firmware.result_of(code, plan["_refuse"], None)
    code.add(predicted)


def _take(firmware: Firmware, plan: Plan, learning: Learning) -> None:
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

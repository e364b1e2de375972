"""Frees the float network's code, on a board that has no RAM to spare for it."""

# If the loader finds this file, it runs it before the integer form, which then takes the freed RAM.
# `micronn deploy` sends it only to a board that needs it, and `micronn engine` writes it.

import micronn


def _left_out(*arguments: object, **keywords: object) -> None:
    raise ImportError("micronn has only the integer form here: remove micronn_slim to use floats")


for _name in "Layer", "Network", "Momentum", "RMSProp", "Adam", "span":
    setattr(micronn, _name, _left_out)
for _name in "_sigmoid", "_softmax", "_weighted_sum", "_squares", "_saturate":
    setattr(micronn, _name, None)
_name = "_ACTIVATIONS"  # of which a model checks only the names
setattr(micronn, _name, tuple(getattr(micronn, _name)))

"""The engine is the single file micronn.py; this package only re-exports it."""

from .micronn import SGD, Adam, IntegerNetwork, Momentum, Network, RMSProp, load, span

__all__ = ["SGD", "Adam", "IntegerNetwork", "Momentum", "Network", "RMSProp", "load", "span"]

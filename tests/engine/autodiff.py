"""Reverse-mode differentiation of scalars: an oracle that shares nothing with the engine."""

import math


class Node:
    """A value, and how it changes with each of the nodes that it was made from."""

    def __init__(self, value, *slopes):
        self.value, self.slopes, self.gradient = value, slopes, 0.0

    def __add__(self, other):
        other = _node(other)
        return Node(self.value + other.value, (self, 1.0), (other, 1.0))

    def __mul__(self, other):
        other = _node(other)
        return Node(self.value * other.value, (self, other.value), (other, self.value))

    __radd__, __rmul__ = __add__, __mul__

    def __pow__(self, power):
        return Node(self.value**power, (self, power * self.value ** (power - 1)))

    def exp(self):
        return Node(math.exp(self.value), (self, math.exp(self.value)))

    def log(self):
        return Node(math.log(self.value), (self, 1 / self.value))

    def sin(self):
        return Node(math.sin(self.value), (self, math.cos(self.value)))

    def backward(self):
        order, seen = [], set()

        def visit(node):
            if node not in seen:
                seen.add(node)
                for source, _ in node.slopes:
                    visit(source)
                order.append(node)

        visit(self)
        self.gradient = 1.0
        for node in reversed(order):
            for source, slope in node.slopes:
                source.gradient += slope * node.gradient


def _node(value):
    return value if isinstance(value, Node) else Node(value)

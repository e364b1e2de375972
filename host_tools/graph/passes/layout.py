"""Gets rid of transposes, by leaving numbers where they are until an operation needs them moved."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np

from host_tools.graph import operations as ops
from host_tools.graph.builder import MAX_AXES, GraphBuilder
from host_tools.graph.operations import NO_LIMITS
from host_tools.graph.passes.rewriter import ONE_AT_A_TIME, fold_constants, rewritten
from host_tools.graph.shapes import Shape, compact
from host_tools.graph.tensors import Graph, Integers, Operation, Tensor


@dataclass(frozen=True, eq=False)
class _View:
    """A tensor of the old graph, whose numbers are at these `places` of a new one, each once."""

    stored: Tensor
    places: Integers

    @classmethod
    def of(cls, x: Tensor, order: Sequence[int] | None = None) -> "_View":
        """`x` itself, or the tensor that would give `x` if it were transposed by `order`."""
        places = _numbered(x.shape)
        return cls(x, places if order is None else places.transpose(np.argsort(order)))

    @property
    def is_plain(self) -> bool:
        return _is_sorted(self.places)

    def order(self) -> Shape | None:
        """The order in which its axes are stored, unless they are mingled."""
        shape = self.places.shape
        steps = {axis: self.places.take(1, axis).flat[0] for axis, n in enumerate(shape) if n > 1}
        long_axes = sorted(steps, key=lambda axis: -steps[axis])
        orders = [
            order
            for order in permutations(range(len(shape)))
            if [axis for axis in order if shape[axis] > 1] == long_axes
        ]
        if not orders or not _is_sorted(self.places.transpose(orders[0])):
            return None
        # Axes of length 1 could go anywhere, so follow the stored tensor, and its channels most.
        stored = self.stored.shape
        return min(
            orders, key=lambda o: (shape[o[-1]] != stored[-1], _permuted(shape, o) != stored)
        )


def _numbered(shape: Shape) -> Integers:
    return np.arange(np.prod(shape)).reshape(shape)


def _is_sorted(places: Integers) -> bool:
    return bool((np.diff(places.ravel()) > 0).all())


def _permuted(values: Sequence[int], order: Sequence[int]) -> Shape:
    return tuple(values[axis] for axis in order)


def with_fewest_transposes(graph: Graph) -> Graph:
    """Several branches may each need the input transposed, which is better done once."""
    best = _Layout(graph).rebuilt(_View.of(graph.input))
    if _moved_values(best):
        layout, shape = _Layout(graph), graph.input.shape
        channels = int(np.argmax(np.greater(shape, 1)))
        order = [*range(channels), *range(channels + 1, len(shape)), channels]
        other = layout.rebuilt(_View.of(layout.transpose(graph.input, order), order))
        best = min(other, best, key=_moved_values)
    return best


def _moved_values(graph: Graph) -> int:
    moves = (op for op in graph.operations if isinstance(op, ops.Transpose | ops.Take))
    return sum(move.output.size for move in moves)


class _Layout(GraphBuilder):
    def __init__(self, old: Graph) -> None:
        super().__init__(old.input)
        self.old = old
        self.arrangements: dict[tuple[Tensor, bytes], Tensor] = {}

    def rebuilt(self, source: _View) -> Graph:
        views = {self.input: source}
        last_readers = {x: op for op in self.old.operations for x in op.inputs}
        for operation in self.old.operations:
            view = self._visit(operation, *(views[x] for x in operation.inputs))
            views[operation.output] = _View(
                view.stored, view.places.reshape(operation.output.shape)
            )
            for x in {x for x in operation.inputs if last_readers[x] is operation}:
                del views[x]
        return rewritten(self.graph(self._settled(views[self.old.output])), [fold_constants])

    def _arranged(self, x: Tensor, places: Integers) -> Tensor:
        """A tensor that has the numbers of `x` from these places."""
        if _is_sorted(places):
            return self.reshape(x, places.shape)
        key = x, hashlib.sha256(places.tobytes()).digest()
        if key not in self.arrangements:
            unmingled = _View(x, places.reshape(_runs(places.ravel()) or -1))
            if order := unmingled.order():
                source = self.reshape(x, _permuted(unmingled.places.shape, order))
                self.arrangements[key] = self.transpose(source, np.argsort(order).tolist())
            else:
                self.arrangements[key] = self.take(self.reshape(x, [x.size]), places)
        return self.reshape(self.arrangements[key], places.shape)

    def _settled(self, view: _View) -> Tensor:
        return self._arranged(view.stored, view.places)

    def _visit(self, operation: Operation, *views: _View) -> _View:
        result = None
        match operation:
            case ops.Reshape():
                result = views[0]
            case ops.Transpose(order=order):
                result = _View(views[0].stored, views[0].places.transpose(order))
            case ops.Quantise() | ops.Dequantise() if operation.scales.size == 1:
                result = self._one_at_a_time(operation, views)
            case _ if isinstance(operation, ONE_AT_A_TIME):
                result = self._one_at_a_time(operation, views)
            case ops.Dense() if operation.output.size == len(operation.weights):
                result = self._dense(operation, views[0])
            case ops.Concatenate():
                result = self._along_axes(operation, views) or self._end_to_end(operation, views)
            case ops.Slice() | ops.Pad() | ops.Mean():
                result = self._along_axes(operation, views)
            case ops.MaxPool() if _spans_columns(operation):
                result = self._along_axes(operation, views)
        return result or _View.of(self.copy(operation, [*map(self._settled, views)]))

    def _dense(self, layer: ops.Dense, view: _View) -> _View:
        x = self.reshape(view.stored, [view.stored.size])
        weights = layer.weights[:, np.argsort(view.places.ravel())]
        return _View.of(self.dense(x, weights, layer.biases, limits=layer.limits))

    def _one_at_a_time(self, operation: Operation, views: Sequence[_View]) -> _View | None:
        """Works where one operand is stored, if the others can be lined up without growing."""
        wanted = [view.places for view in views]
        if isinstance(operation, ops.Prelu):
            wanted.append(_numbered(operation.slopes.shape))
        whole = [view for view in views if view.places.shape == operation.output.shape]
        for lead in self._ways_to_store(whole):
            lined_up = [_lined_up(places, lead) for places in wanted]
            if any(new.size != old.size for new, old in zip(lined_up, wanted, strict=True)):
                continue
            pairs = zip(views, lined_up, strict=False)
            inputs = [self._arranged(view.stored, places) for view, places in pairs]
            fields = {k: v for k, v in vars(operation).items() if k not in ("inputs", "output")}
            if isinstance(operation, ops.Prelu):
                fields["slopes"] = operation.slopes.ravel()[lined_up[-1]]
            shape, coding = lead.stored.shape, operation.output.coding
            return _View(self.add(type(operation), inputs, shape, coding, **fields), lead.places)
        return None

    def _ways_to_store(self, views: Sequence[_View]) -> Iterator[_View]:
        def preference(view: _View) -> tuple[bool, bool]:
            return isinstance(self.makers.get(view.stored), ops.Constant), view.is_plain

        if lead := min(views, key=preference, default=None):
            yield lead
            if order := lead.order():
                yield _View.of(self._arranged(lead.stored, lead.places.transpose(order)), order)

    def _along_axes(self, operation: Operation, views: Sequence[_View]) -> _View | None:
        if not (order := min(views, key=lambda view: view.is_plain).order()):
            return None
        inputs = [self._arranged(view.stored, view.places.transpose(order)) for view in views]
        match operation:
            case ops.Concatenate(axis=axis):
                y = self.concatenate(inputs, order.index(axis))
            case ops.Slice(starts=starts, steps=steps):
                starts, steps = _permuted(starts, order), _permuted(steps, order)
                shape = _permuted(operation.output.shape, order)
                y = self.add(ops.Slice, inputs, shape, starts=starts, steps=steps)
            case ops.Pad(before=before, value=value):
                shape = _permuted(operation.output.shape, order)
                y = self.add(ops.Pad, inputs, shape, before=_permuted(before, order), value=value)
            case ops.Mean(axes=axes, limits=limits):
                y = self.mean(inputs[0], [order.index(axis) for axis in axes], limits=limits)
            case _:
                y = self.maximum(inputs[0], [order.index(1)])
        return _View(self._before_reshape(y), _View.of(y, order).places)

    def _before_reshape(self, x: Tensor) -> Tensor:
        maker = self.makers[x]
        return maker.inputs[0] if isinstance(maker, ops.Reshape) else x

    def _end_to_end(self, joint: ops.Concatenate, views: Sequence[_View]) -> _View:
        """Joins flattened branches as they are stored, for a dense layer to sort out."""
        parts = [self.reshape(view.stored, [view.stored.size]) for view in views]
        starts = np.cumsum([0, *(part.size for part in parts)])
        places = [view.places + start for view, start in zip(views, starts, strict=False)]
        return _View(self.concatenate(parts, 0), np.concatenate(places, joint.axis))


def _spans_columns(pool: ops.MaxPool) -> bool:
    """Whether it is the maximum along its middle axis, and no more."""
    rows, columns, channels = pool.inputs[0].shape
    is_plain = pool.window == ops.Window((1, columns)) and pool.limits == NO_LIMITS
    return is_plain and pool.output.shape == (rows, 1, channels)


def _lined_up(places: Integers, lead: _View) -> Integers:
    """The places of an operand that meet each number of the lead, as that is stored."""
    lined_up = np.empty(lead.stored.size, np.int64)
    lined_up[lead.places] = places
    return compact(lined_up.reshape(lead.stored.shape))


def _runs(places: Integers) -> Shape | None:
    """The shape along whose axes the places step evenly, if they come from a transpose."""
    shape: Shape = ()
    while len(places) > 1:
        uneven = np.flatnonzero(np.diff(places) != places[1] - places[0])
        length = int(uneven[0]) + 1 if len(uneven) else len(places)
        if len(places) % length or len(shape) == MAX_AXES:
            return None
        shape, places = (length, *shape), places[::length]
    return shape

"""Loops and branches in the graph, with JAX's signatures. They also work outside `jit`.

Each body is traced, and not run for each trip. It gets copies of the state, which it may write to.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from ._core import Dim
from ._dtypes import BOOL, INTEGERS
from ._errors import GraphError
from ._functions import compiled
from ._trace.context import current
from ._trace.control import Body, between_trips, check_alike
from ._trace.number import Number, hint, is_found, of_kernels
from ._trace.recording import Value
from ._trace.state import Kind, Leaves, is_number
from ._trace.tracer import Tracer, array, dtype_of, is_weak, op

S = TypeVar("S")
R = TypeVar("R")
# Makes a trip from the state. Gives the next state, and what to stack.
Trip = Callable[[Body, Any], tuple[Any, Any]]


@compiled
def fori_loop(
    lower: Any, upper: Any, body_fun: Callable[[Any, S], S], init_val: S, *, unroll: Any = None
) -> S:
    """The state after `state = body_fun(i, state)` for each `i` in `range(lower, upper)`.

    The state is an array, a number, or a tuple, list, dict or dataclass of those, and keeps its
    types and shapes. The bounds may be traced. `unroll` changes nothing.
    """
    if any(dtype_of(bound) not in INTEGERS or np.ndim(hint(bound)) for bound in (lower, upper)):
        raise GraphError(
            "the bounds of fori_loop must be integer scalars; convert with .astype(int)"
        )
    if any(type(bound) is Tracer or is_found(bound) for bound in (lower, upper)):
        start = of_kernels(1, array(lower, np.int64))
        return _repeat(
            lambda _, state: ((state[0] + 1, body_fun(*state)), None),
            (start, init_val),
            condition=lambda state: array(state[0]) < upper,
        )[0][1]

    # As `range` does, since NumPy's integers would wrap, and give `i` their type.
    lower, upper = (x if type(hint(x)) is int else operator.index(x) for x in (lower, upper))

    def trip(body: Body, state: S) -> tuple[S, None]:
        index = Tracer(body.own(op("astype", body.index, "int64").value), is_scalar=True)
        return body_fun(of_kernels(1, index) + lower, state), None

    return _repeat(trip, init_val, count=_count(upper - lower))[0]


@compiled
def while_loop(cond_fun: Callable[[S], Any], body_fun: Callable[[S], S], init_val: S) -> S:
    """The state after `state = body_fun(state)` has run for as long as `cond_fun(state)` was true.

    A condition with axes ends each element or row on its own. The shape of each array of the state
    must then begin with those axes, and each number becomes such an array.
    """
    return _repeat(lambda _, state: (body_fun(state), None), init_val, condition=cond_fun)[0]


@compiled
def scan(
    f: Callable[[S, Any], tuple[S, Any]],
    init: S,
    xs: Any = None,
    length: int | None = None,
    reverse: bool = False,
    unroll: Any = 1,
) -> tuple[S, Any]:
    """Takes the state through `state, y = f(state, x)` for each row `x` of `xs`.

    Gives the last state, and the `y` stacked along a new first axis. `xs` and `y` may be containers
    or None. With `reverse`, the last row comes first. `unroll` changes nothing.
    """
    rows = Leaves(xs, "xs")
    if any(leaf is not None for leaf in rows.others.values()) or any(map(is_number, rows.items)):
        raise GraphError(
            "the `xs` of a scan must be arrays; convert a list or a range with np.array"
        )
    if length is not None and (type(length) is Tracer or dtype_of(length) not in INTEGERS):
        raise GraphError(
            "the length of a scan must be an int; write kfuse.fori_loop for a traced one"
        )
    arrays = [array(x) for x in rows.items]
    lengths = [x.shape[0] if x.ndim else None for x in arrays] + (
        [] if length is None else [length]
    )
    if not lengths or any(n is None or n != lengths[0] for n in lengths):
        raise GraphError(
            f"scan needs arrays with one first axis, or a length, and has the lengths {lengths}"
        )
    count = _count(lengths[0])

    if count == 0:
        # The body still gives the types and the shapes of the stacks.
        arrays = [op("zeros", [1, *x.value.shape[1:]], x.dtype) for x in arrays]

    def trip(body: Body, state: S) -> tuple[S, Any]:
        at = _position(body, count, reverse)
        own = [body.own(op("[]", x, at).value) for x in arrays]
        result = f(state, rows.tree([Tracer(x, is_scalar=not x.shape) for x in own]))
        if type(result) not in (tuple, list) or len(result) != 2:
            raise GraphError(
                "the function of a scan must return a pair; write `return state, None`"
            )
        return result

    return _repeat(trip, init, count=count, reverse=reverse)


@compiled
def cond(pred: Any, true_fun: Callable[..., R], false_fun: Callable[..., R], *operands: Any) -> R:
    """`true_fun(*operands)` if the scalar `pred` is true, and else `false_fun(*operands)`.

    Only that one runs. Their results must have one form, with the same types and shapes.
    """
    given = Leaves(operands, "operand")

    def call(function: Callable[..., R]) -> R:
        return function(*given.tree([x if is_weak(x) else array(x).copy() for x in given.items]))

    if np.ndim(hint(pred)):
        raise GraphError("cond needs a scalar test; choose by element with `np.where(test, a, b)`")
    if type(pred) is not Tracer and not is_found(pred):
        return call(true_fun if pred else false_fun)
    truth = array(pred, BOOL).value
    kinds: list[Kind] = []
    while True:
        with Body("if").entered() as body:
            taken, results = body.carry("taken", truth), Leaves(call(true_fun), "result")
            kinds = kinds or list(map(Kind.of, results.items))
            for name, kind in zip(results.names, kinds, strict=True):
                body.carry(name, kind.value(False))
            so_far = body.close([taken, *_values(kinds, results.items)])[1:]
        opposite = op("logical_not", truth).value
        with Body("if").entered() as body:
            taken = body.carry("taken", opposite)
            for name, value in zip(results.names, so_far, strict=True):
                body.carry(name, value)
            others = results.like(call(false_fun), "the false side", "the true side does")
            if not _widen(kinds, results, others, "on the true side", "on the false side"):
                last = body.close([taken, *_values(kinds, others)])[1:]
                return results.tree(list(map(Kind.stand_in, kinds, last)))


def _count(number: Any) -> Dim | int:
    if type(number) is Number and number.dim is not None:
        return number.dim
    return max(operator.index(number), 0)


def _position(body: Body, count: Dim | int, reverse: bool) -> Any:
    if not reverse or count == 0:
        return body.index
    return Dim.combine("-", Dim.combine("-", count, 1) or 0, body.index)


def _values(kinds: Sequence[Kind], leaves: Sequence[Any]) -> list[Value]:
    return list(map(Kind.value, kinds, leaves))


def _widen(kinds: list[Kind], first: Leaves, later: Sequence[Any], here: str, there: str) -> bool:
    """Gives a number the kind of what takes its place. Returns whether that changed any."""
    before = list(kinds)
    for i, (name, leaf) in enumerate(zip(first.names, later, strict=True)):
        kind, other, start = kinds[i], Kind.of(leaf), first.items[i]
        if kind.takes(leaf):
            continue
        if not (is_number(start) and other.takes(start) and _is_wider(other, kind)):
            raise GraphError(
                f"`{name}` is {kind} {here}, and {other} {there}; give both one type and shape, "
                "with .astype or np.broadcast_to"
            )
        kinds[i] = other
    return kinds != before


def _is_wider(new: Kind, old: Kind) -> bool:
    """Kinds change only this way, so they settle."""
    if old.is_weak:
        return True
    return np.can_cast(old.dtype, new.dtype) and old.shape in ((), new.shape)


def _repeat(
    trip: Trip,
    init: Any,
    count: Dim | int = 0,
    condition: Callable[[Any], Any] | None = None,
    reverse: bool = False,
) -> tuple[Any, Any]:
    """The last state, and the stacks. It traces again where a number takes another kind."""
    state = Leaves(init, "state")
    kinds = list(map(Kind.of, state.items))

    def seen(values: Sequence[Value]) -> Any:
        return state.tree(list(map(Kind.stand_in, kinds, values)))

    def test(values: Sequence[Value]) -> list[Value]:
        with between_trips(current()):
            return [] if condition is None else [array(condition(seen(values)), BOOL).value]

    while True:
        first = _values(kinds, state.items)
        begins = test(first)
        if begins and (shape := begins[0].shape) and not all(kind.shape for kind in kinds):
            kinds = [kind if kind.shape else Kind(kind.dtype, shape, False) for kind in kinds]
            continue
        with Body("while" if begins else "for", count).entered() as body:
            for value in begins:
                body.carry("goes_on", value)
            parts = list(map(body.carry, state.names, first))
            result, outputs = trip(body, seen(parts))
            later = state.like(result, "the body", "its state is")
            if _widen(kinds, state, later, "at first", "after a trip"):
                continue
            following, rows = _values(kinds, later), Leaves(outputs, "ys")
            stacked = [array(row).value for row in rows.items]
            following = test(following) + following
            if body.is_outermost_loop:
                result, outputs = trip(body, seen(parts))
                again = _values(kinds, state.like(result, "the body", "its state is"))
                again = test(again) + again
                again += [array(row).value for row in rows.like(outputs, "the body", "before")]
                check_alike(following + stacked, again)
            for name, row in zip(rows.names, stacked, strict=True):
                stack = body.carry(name, op("zeros", [count, *row.shape], row.dtype).value)
                at = _position(body, count, reverse)
                following.append(op("[]=", stack, at, row).value if count != 0 else stack)
            if state.others and not (kinds or stacked):
                raise GraphError(
                    "the state of the loop has no array or number, and what its body does to other "
                    "objects is not repeated; pass the arrays that change as the state, in a "
                    "tuple, dict or dataclass, and return their new values"
                )
            last = body.close(following)[len(begins) :] if following else []
        return seen(last[: len(kinds)]), rows.tree(list(map(Tracer, last[len(kinds) :])))

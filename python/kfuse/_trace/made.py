"""The ordinary arrays that traced code makes or indexes, which may come to meet traced values.

A `Made` is a real array, and NumPy computes with it on the host. Indexed by a traced value it is a
constant of the graph. Once a traced value is written to it, it passes all on to a traced array.
"""

import functools
import weakref
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np

from .._dtypes import BFLOAT16, NAMES
from .._errors import UnsupportedError
from .._guises import ArrayGuise, content
from .assignment import writable
from .context import ACTIVE, current, dispatch, is_implemented, signature_of
from .naming import assigned_name, users_frame
from .number import Number, is_found
from .promotion import Memory, is_filled_with
from .selection import selection_of
from .sharing import shared
from .tracer import Tracer, array
from .validation import ARRAY_PARAMETERS

_ARITHMETIC = "add sub mul matmul truediv floordiv mod pow lshift rshift and or xor".split()
_IN_PLACE = frozenset(f"__i{name}__" for name in _ARITHMETIC)
_OPERATORS = frozenset(
    [f"__{side}{name}__" for name in [*_ARITHMETIC, "divmod"] for side in ("", "r")]
    + [f"__{name}__" for name in "lt le gt ge eq ne".split()]
)
_OTHER_SPECIALS = frozenset(
    f"__{name}__"
    for name in """abs array bool complex contains copy deepcopy delitem dlpack float format index
    int invert neg pos reduce reduce_ex repr setitem str array_interface array_struct""".split()
)
_WRITING_METHODS = _IN_PLACE | {"__setitem__", "fill", "partition", "put"}
# These write to their first argument.
_WRITING_FUNCTIONS = (
    np.copyto,
    np.fill_diagonal,
    np.nan_to_num,
    np.put,
    np.put_along_axis,
    np.putmask,
)
_CONVERSIONS = (np.asanyarray, np.asarray, np.ascontiguousarray)
# What takes the place of each function that fills an array with one number, or with any.
_FILLS: dict[Any, Any] = {
    **{fill: fill for fill in (np.zeros, np.ones, np.full)},
    **{fill: fill for fill in (np.zeros_like, np.ones_like, np.full_like)},
    np.empty: np.zeros,
    np.empty_like: np.zeros_like,
    np.ndarray: np.zeros,
}


class Made(ArrayGuise):
    """Without a `_memory`, it is not the function's own, and takes no traced values."""

    __slots__ = ("_memory",)
    _memory: Memory | None

    def __array_finalize__(self, source: Any) -> None:
        self._content = self._memory = None
        if type(source) is Made and source._memory and np.ndarray.base.__get__(self) is not None:
            # Compiled code has made a view, which could not follow the others into the graph.
            source._memory.escaped = True

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return np.ndarray

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if "out" in kwargs or method == "at":
            operands = [*inputs[2:]] if method == "at" else [*inputs]
            if _has(operands, _is_stand_in) or _has([*inputs, *kwargs.values()], _is_traced):
                return dispatch(np.ufunc, ufunc, method, inputs, kwargs)
        return _on_contents(getattr(ufunc, method), inputs, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return call_library(function, tuple(map(_as_tuple, args)), kwargs)

    def resize(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise UnsupportedError("cannot resize an array in place here; write `a = np.resize(a, n)`")

    def __len__(self) -> int:
        return len(content(self))

    def __iter__(self) -> Iterator[Any]:
        # Not the content's own iterator, as the loop may write to the array.
        return (self[i] for i in range(len(self))) if self.ndim else iter(content(self))

    def __getitem__(self, key: Any) -> Any:
        if type(self._content) is Tracer:
            return self._content[key]
        if not _has([key], _is_traced):
            return adopted(_used(self)[_contents(key)])
        result = Tracer(array(_used(self)).value)[key]
        if result.view_op is None or selection_of(result):
            return result
        # Traced scalars pick a view, which writes must reach in both directions.
        return (promoted(self) if _is_own(self) and not current().bodies else shared(self))[key]


def _method(name: str) -> Callable[..., Any]:
    def method(self: Made, /, *args: Any, **kwargs: Any) -> Any:
        if type(self._content) is not Tracer:
            is_traced = _is_stand_in if name in _IN_PLACE else _is_traced
            if name in _OPERATORS or not _has([*args, *kwargs.values()], is_traced):
                call = lambda own, *args, **kwargs: getattr(own, name)(*args, **kwargs)  # noqa: E731
                return _on_contents(call, (self, *args), kwargs)
            if name not in _WRITING_METHODS:
                return getattr(Tracer(array(_used(self)).value), name)(*args, **kwargs)
        traced = promoted(self)
        result = getattr(traced, name)(*args, **kwargs)
        return self if result is traced else result

    return method


def _attribute(name: str) -> property:
    def get(self: Made) -> Any:
        value = getattr(content(self), name)
        return value if name == "base" else adopted(value)

    def put(self: Made, value: Any) -> None:
        if type(self._content) is Tracer:
            self._content._refuse(f"assign .{name} of", "use reshape, astype or `a[...] = value`")
        setattr(_used(self), name, _contents(value))
        if name in ("shape", "dtype", "strides"):
            # NumPy tries a shape out on a view, which is gone again.
            memory, self._memory = self._memory, None
            getattr(np.ndarray, name).__set__(self, value)
            self._memory = memory

    return property(get, put)


for _name in dir(np.ndarray):
    _is_public = not _name.startswith("_") and _name not in vars(Made)
    if _is_public or _name in _IN_PLACE | _OPERATORS | _OTHER_SPECIALS:
        setattr(
            Made, _name, (_method if callable(getattr(np.ndarray, _name)) else _attribute)(_name)
        )


class Adoption:
    """The arrays that one run of a function has made.

    Those from the sites in `from_start` are traced at once. With `may_restart`, the run raises
    `TraceFromStart` where it finds another such site.
    """

    def __init__(self, from_start: Collection[Hashable] = (), may_restart: bool = False) -> None:
        self.from_start, self.may_restart = from_start, may_restart
        # By the id of the array that owns it.
        self.memories = weakref.WeakValueDictionary[int, Memory]()

    def finish(self) -> None:
        """A guise may outlive the run, in a generator or the like, and must hold no stand-in."""
        for memory in self.memories.values():
            memory.fill = None

    def prepare(self, function: Any, args: Any, kwargs: Any) -> tuple[Any, Any]:
        """The arguments of a call that is to be traced, without guises."""
        if function is np.ufunc:
            ufunc, method, inputs, options = args
            if not (options or Made in map(type, inputs)):
                return args, kwargs
            for place in [*options.get("out", ()), *(inputs[:1] if method == "at" else ())]:
                promoted(place)
            return (ufunc, method, _contents(inputs), _keywords(options)), kwargs
        if not _has([*args, *kwargs.values()], lambda item: type(item) is Made):
            return args, kwargs
        given = dict(zip(_parameters(function), args, strict=False)) | kwargs
        promoted(given.get("out"))
        if function in _WRITING_FUNCTIONS:
            promoted(given.get(_parameters(function)[0]))
        return _contents(args), _keywords(kwargs)


@functools.cache
def _parameters(function: Any) -> list[str]:
    """The names of those that can be given by position."""
    parameters = signature_of(function).parameters.values()
    return [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]


def _adoption() -> Adoption | None:
    trace = ACTIVE.get()
    return None if trace is None else trace.adoption


def _is_current(memory: Memory) -> bool:
    adoption = _adoption()
    return adoption is not None and adoption.memories.get(id(memory.owner)) is memory


def _is_own(item: Any) -> bool:
    """Whether it is a `Made` on the host that could move into the graph."""
    memory = item._memory if type(item) is Made and not _is_traced(item) else None
    return memory is not None and _is_current(memory) and memory.is_private()


def promoted(place: Any) -> Any:
    """The traced array that takes the writes to a `Made`."""
    if type(place) is not Made:
        return place
    if type(place._content) is not Tracer:
        if not content(place).flags.writeable:
            raise ValueError("assignment destination is read-only")
        if place._memory and _is_current(place._memory):
            place._memory.promote()
    return writable(content(place))


def borrowed(known: Any) -> Any:
    """A guise for an array that is not the function's own."""
    if not _is_numeric(known):
        return known
    guise = known.view(Made)
    guise._content = known
    return guise


def _is_numeric(known: Any) -> bool:
    return known.dtype.kind in "biufc" or known.dtype == BFLOAT16


def adopted(result: Any) -> Any:
    """What the host has computed, with guises for its arrays."""
    kind = type(result)
    if kind in (tuple, list) and result and type(result[0]) is np.ndarray:
        return kind(map(adopted, result))
    if kind is not np.ndarray or (adoption := _adoption()) is None or not _is_numeric(result):
        return result
    guise, owner = borrowed(result), result
    while type(owner.base) is np.ndarray:
        owner = owner.base
    if owner.flags.owndata:
        if (memory := adoption.memories.get(id(owner))) is None:
            memory = adoption.memories[id(owner)] = Memory(owner, assigned_name())
        guise._memory, memory.guises[id(guise)] = memory, guise
    return guise


def call_library(function: Any, args: Any, kwargs: Any) -> Any:
    """Calls a function of NumPy's or the like. Unlike NumPy, it sees traced values in any place."""
    operands = [*args, *kwargs.values()]
    if function in _CONVERSIONS and args and _is_own(args[0]):
        # It takes traced values as it is, and so can stay the one name for its memory.
        kwargs = {name: value for name, value in kwargs.items() if name != "like"}
        operands = [*args, *kwargs.values()]
    if kwargs.get("like") is None:
        if function is np.ndarray and len(operands) <= 2 and kwargs.keys() <= {"shape", "dtype"}:
            function = np.zeros
        if isinstance(function, Hashable) and is_implemented(function):
            if _has(operands, _is_traced):
                return dispatch(function, *_with_array_first(function, args), **kwargs)
            if function in _FILLS and _adoption():
                return _filled(_on_contents(_FILLS[function], args, kwargs))
    return _on_contents(function, args, kwargs)


def subscripted(grid: Any, key: Any) -> Any:
    """`np.mgrid[key]`, `np.r_[key]` and their like."""
    items = key if type(key) is tuple else (key,)
    if (grid is np.r_ or grid is np.c_) and _has(items, _is_traced):
        return dispatch(type(grid), *items)
    return adopted(grid[key])


def _as_tuple(item: Any) -> Any:
    """NumPy finds guises in any sequence, such as a deque, and would hand the call back."""
    is_sequence = isinstance(item, Sequence) or (type(item) is np.ndarray and item.dtype == object)
    is_other = is_sequence and type(item) is not list and getattr(item, "ndim", 1)
    return tuple(item) if is_other and Made in map(type, item) else item


def _with_array_first(function: Any, args: Any) -> Any:
    """NumPy itself hands over no call whose array is a list, so what stands in expects none."""
    takes_array = ARRAY_PARAMETERS.intersection(_parameters(function)[:1])
    if takes_array and args and type(args[0]) in (list, tuple) and _has(args[0], _is_traced):
        return args if function in _CONVERSIONS else (array(args[0]), *args[1:])
    return args


def _filled(made: Any) -> Any:
    """Records the fill where the array is made, as that of `np.zeros_like(x)` is."""
    adoption, frame = _adoption(), users_frame()
    if not (adoption and frame and type(made) is Made and made._memory):
        return made
    known = made._content
    is_usual = known.size and known.dtype in NAMES and known.flags.c_contiguous
    if not (is_usual and is_filled_with(known, known.flat[0])):
        return made
    traced = dispatch(np.full, known.shape, known.flat[0], known.dtype)
    site = frame.f_code, frame.f_lasti
    if site in adoption.from_start:
        return traced
    made._memory.fill = known.flat[0], traced
    made._memory.site = site if adoption.may_restart else None
    return made


def _on_contents(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    result = function(*_contents(args), **_keywords(kwargs))
    if type(result) not in (np.ndarray, Tracer):
        return adopted(result)
    out = kwargs.get("out")
    for given in (*args, *(out if type(out) is tuple else [out])):
        if given is result or (type(given) is Made and given._content is result):
            # `np.asarray(table)` can be indexed by traced values, whatever `table` was.
            return adopted(given)
    return adopted(result)


def _used(made: Made) -> Any:
    if made._memory:
        made._memory.uses += 1
    return content(made)


def _contents(item: Any) -> Any:
    kind = type(item)
    if kind is Made:
        return _used(item)
    if kind in (tuple, list) and _has(item, lambda part: type(part) is Made):
        return kind(map(_contents, item))
    return item


def _keywords(kwargs: dict[str, Any]) -> dict[str, Any]:
    return {name: _contents(value) for name, value in kwargs.items()}


_OF_INTEREST = frozenset([Made, Tracer, Number, tuple, list, slice])


def _has(items: Any, test: Callable[[Any], bool]) -> bool:
    """Whether the test holds for a guise or a stand-in among the items, at any depth."""
    if _OF_INTEREST.isdisjoint(map(type, items)):
        return False
    return any(_has(x, test) if type(x) in (tuple, list) else test(x) for x in items)


def _is_traced(item: Any) -> bool:
    if type(item) is slice:
        return is_found(item.start) or is_found(item.stop)
    return type(item._content if type(item) is Made else item) is Tracer or is_found(item)


def _is_stand_in(item: Any) -> bool:
    """In arithmetic with an array, a number that may differ between calls is traced too."""
    return type(item) is Number or _is_traced(item)

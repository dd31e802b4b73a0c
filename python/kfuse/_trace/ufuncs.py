"""Universal functions. NumPy itself chooses the types that each computes in."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._dtypes import BOOL, FLOATS, INTEGERS, DType, supported
from .._errors import GraphError, UnsupportedError
from . import special
from .advice import cannot_trace
from .assignment import deliver
from .context import dispatch, implements, is_implemented
from .found import fitted_together
from .number import compute, hint, is_found
from .powers import power
from .tracer import Tracer, array, dtype_of, holds_traced, is_weak, op
from .validation import dummy, hints

_COMPARISONS = "equal not_equal less less_equal greater greater_equal".split()
# The language has these under NumPy's names, as it does SciPy's `erf` and `erfc`.
_SAME = frozenset(
    "positive negative absolute fabs sign square sqrt floor ceil trunc rint isnan isinf isfinite"
    " signbit add subtract multiply divide floor_divide remainder fmod maximum minimum copysign"
    " nextafter invert bitwise_and bitwise_or bitwise_xor left_shift right_shift exp exp2 expm1 log"
    " log2 log10 log1p sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh"
    " arctan2 hypot logaddexp erf erfc".split()
    + _COMPARISONS
)
_LOGICAL = frozenset("logical_and logical_or logical_xor logical_not".split())
_PRODUCTS = frozenset("matmul vecdot matvec vecmat".split())
_REDUCTIONS: dict[tuple[str, str], Any] = {
    ("add", "reduce"): np.sum,
    ("multiply", "reduce"): np.prod,
    ("maximum", "reduce"): np.max,
    ("minimum", "reduce"): np.min,
    ("fmax", "reduce"): np.nanmax,
    ("fmin", "reduce"): np.nanmin,
    ("logical_and", "reduce"): np.all,
    ("logical_or", "reduce"): np.any,
    ("add", "accumulate"): np.cumsum,
    ("multiply", "accumulate"): np.cumprod,
}


def _where(condition: Any, x: Any, y: Any) -> Any:
    return dispatch(np.where, condition, x, y)


def _cube_root(x: Any) -> Any:
    # A step of Newton's method undoes the rounding of the third.
    wide = array(x, np.promote_types(x.dtype, np.float32))
    root = np.copysign(abs(wide) ** (1 / 3), wide)
    better = root - (root - wide / (root * root)) / 3
    return array(_where(np.isfinite(better), better, root), x.dtype)


_COMPOSED: dict[str, Callable[..., Any]] = {
    "conjugate": lambda x: x.copy(),
    "reciprocal": lambda x: 1 / x if x.dtype in FLOATS else _where(abs(x) == 1, x, 0),
    "deg2rad": lambda x: x * (math.pi / 180),
    "radians": lambda x: x * (math.pi / 180),
    "rad2deg": lambda x: x * (180 / math.pi),
    "degrees": lambda x: x * (180 / math.pi),
    "cbrt": _cube_root,
    "fmax": lambda x, y: _where(x != x, y, _where(y != y, x, np.maximum(x, y))),
    "fmin": lambda x, y: _where(x != x, y, _where(y != y, x, np.minimum(x, y))),
    "heaviside": lambda x, y: _where(x == 0, y, np.maximum(np.sign(x), 0)),
    "float_power": lambda x, y: op("pow", x, y),
    "logaddexp2": lambda x, y: _where(
        x == y, x + 1, np.maximum(x, y) + np.log1p(np.exp2(-abs(x - y))) / math.log(2)
    ),
    "divmod": lambda x, y: (x // y, x % y),
    "modf": lambda x: (np.copysign(_where(np.isinf(x), 0, x - np.trunc(x)), x), np.trunc(x)),
    **special.UFUNCS,
}
_ELEMENTWISE = frozenset([*_SAME, *_LOGICAL, *_COMPOSED, "power"])


@implements(np.ufunc)
def _ufunc(ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    name = ufunc.__name__
    if method != "__call__" and is_implemented(getattr(ufunc, method)):
        place = {"out": kwargs["out"][0]} if "out" in kwargs else {}
        return dispatch(getattr(ufunc, method), *inputs, **{**kwargs, **place})
    if not (
        (name, method) in _REDUCTIONS
        or (name in _ELEMENTWISE and method in ("__call__", "outer"))
        or (name in _PRODUCTS and method == "__call__")
    ):
        called = name if method == "__call__" else f"{name}.{method}"
        raise UnsupportedError(cannot_trace(called))
    if method == "__call__" and not kwargs and name in _ELEMENTWISE:
        return _without_options(ufunc, inputs)
    model = _validate(getattr(ufunc, method), inputs, kwargs)
    outs = kwargs.pop("out", (None,) * ufunc.nout)
    if (name, method) in _REDUCTIONS:
        return _reduce(_REDUCTIONS[name, method], inputs[0], outs[0], model.dtype, **kwargs)
    if method == "outer":
        x, y = map(array, inputs)
        inputs = x.reshape(x.shape + (1,) * y.ndim), y
    where, dtype = kwargs.pop("where", True), kwargs.pop("dtype", None)
    axis = {"axis": kwargs.pop("axis")} if "axis" in kwargs else {}
    if unknown := kwargs.keys() - {"casting", "order", "subok"}:
        raise UnsupportedError(
            f"kfuse cannot trace the argument `{min(unknown)}` of {name}; "
            "convert the operands with astype, or move their axes with np.moveaxis"
        )

    if name in _PRODUCTS:
        results = dispatch(ufunc, *_operands(ufunc, inputs, dtype), **axis)
    else:
        results = _apply(ufunc, inputs, dtype)
    delivered = []
    for result, out in zip(results if ufunc.nout > 1 else (results,), outs, strict=True):
        result = _as_result(result)
        if where is not True:
            old = result if out is None else array(out)
            result = _where(array(where, BOOL), array(result, old.dtype), old)
        if name in _PRODUCTS and type(out) is Tracer:
            _check_core(ufunc, inputs, result, out)
        delivered.append(deliver(result, out, "unsafe", broadcast=True))
    return tuple(delivered) if ufunc.nout > 1 else delivered[0]


def _without_options(ufunc: np.ufunc, inputs: tuple[Any, ...]) -> Any:
    """The common call, for which NumPy validates each combination of types once."""
    if all(type(x) in (Tracer, float, int) for x in inputs):
        kinds = [x.dtype if type(x) is Tracer else x if type(x) is int else 1.0 for x in inputs]
        _validate_once(ufunc, *kinds)
    else:
        _validate(ufunc, inputs, {})
    results = _apply(ufunc, inputs, None)
    return tuple(map(_as_result, results)) if ufunc.nout > 1 else _as_result(results)


def _as_result(x: Tracer) -> Tracer:
    return x if x.ndim else Tracer(x.value, is_scalar=True)


@functools.lru_cache(maxsize=1024, typed=True)
def _validate_once(ufunc: np.ufunc, *kinds: Any) -> None:
    with np.errstate(all="ignore"):
        ufunc(*(kind if type(kind) in (float, int) else np.ones(1, kind) for kind in kinds))


def _validate(function: Any, inputs: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    options = {key: dummy(x) if key == "where" else hints(x) for key, x in kwargs.items()}
    if "out" in kwargs:
        options["out"] = tuple(map(dummy, kwargs["out"]))
    with np.errstate(all="ignore"):
        return function(*map(dummy, inputs), **options)


def _reduce(function: Any, x: Any, out: Any, wanted: DType, **options: Any) -> Any:
    x, options = array(x), {"axis": 0, **options}
    x = Tracer(x.value) if x.is_scalar else x
    if function in (np.sum, np.prod, np.cumsum, np.cumprod):
        return dispatch(function, x, **options, out=out)
    dtype = options.pop("dtype", None)
    result = dispatch(function, array(x, dtype), **options, out=out)
    return result if out is not None else array(result, wanted)


def _check_core(ufunc: np.ufunc, inputs: tuple[Any, ...], result: Tracer, out: Tracer) -> None:
    """A product broadcasts into `out` only along the axes before its own."""
    own = {"matmul": sum(array(x).ndim > 1 for x in inputs), "vecdot": 0}.get(ufunc.__name__, 1)
    if own and result.value.shape[-own:] != out.value.shape[-own:]:
        raise GraphError(f"{out!r} has another shape than the product, {result.value.type}")


def _kinds(inputs: tuple[Any, ...]) -> list[Any]:
    return [type(hint(x)) if is_weak(x) else dtype_of(x) for x in inputs]


def _operands(ufunc: np.ufunc, inputs: tuple[Any, ...], dtype: Any) -> list[Tracer]:
    """The inputs in the types that the ufunc computes in."""
    loop = _loop(ufunc, None if dtype is None else np.dtype(dtype), *_kinds(inputs))
    return list(map(array, inputs, loop))


@functools.lru_cache(maxsize=1024, typed=True)
def _loop(ufunc: np.ufunc, dtype: DType | None, *kinds: Any) -> tuple[DType, ...]:
    signature = (None,) * ufunc.nin + (dtype,) * ufunc.nout
    # NumPy has validated the casts.
    loop = ufunc.resolve_dtypes(kinds + (None,) * ufunc.nout, signature=signature, casting="unsafe")
    return tuple(map(supported, loop[: ufunc.nin]))


def _apply(ufunc: np.ufunc, inputs: tuple[Any, ...], dtype: Any) -> Any:
    name = ufunc.__name__
    if name in _LOGICAL:
        return op(name, *fitted_together(*(array(x, BOOL) for x in inputs)))
    if name in _COMPARISONS and all(kind is int or kind in INTEGERS for kind in _kinds(inputs)):
        return _compare_integers(ufunc, inputs)
    operands = fitted_together(*_operands(ufunc, inputs, dtype))
    if name == "power":
        return power(operands[0], operands[1], inputs[1])
    if name in _COMPOSED:
        return _COMPOSED[name](*operands)
    if operands[0].dtype == BOOL and not name.startswith(("bitwise", "invert")):
        return array(op(name, *(array(x, np.uint8) for x in operands)), BOOL)
    return op(name, *operands)


def _compare_integers(ufunc: np.ufunc, inputs: tuple[Any, ...]) -> Any:
    """Compares by value, even where no one type holds both sides."""
    inputs = tuple(array(x) if is_found(x) else x for x in inputs)
    name, (x, y) = ufunc.__name__, inputs
    dtypes: list[DType] = [dtype_of(side) for side in inputs if not is_weak(side)]
    if not dtypes:
        return array(compute(ufunc, x, y) if holds_traced(inputs) else ufunc(x, y))
    if len(dtypes) == 1:
        number, limits = x if is_weak(x) else y, np.iinfo(dtypes[0])
        above = bool(number > limits.max)
        if above or number < limits.min:
            other = array(y if is_weak(x) else x)
            answer = ufunc(1, 0) if above == is_weak(x) else ufunc(0, 1)
            return array(np.full_like(other, answer, BOOL))
    common = np.result_type(*dtypes)
    if common in INTEGERS:
        return op(name, *fitted_together(array(x, common), array(y, common)))
    x, y = fitted_together(array(x), array(y))
    unsigned = op(name, array(x, np.uint64), array(y, np.uint64))
    if x.dtype.kind == "i":
        return _where(x < 0, ufunc(0, 1), unsigned)
    return _where(y < 0, ufunc(1, 0), unsigned)

"""Turns a call of a program or of a `jit` function into the graph and arrays of a run of steps."""

import functools
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _tree
from ._arguments import Arguments, parameter_names, parameters
from ._arrays import DeviceArray
from ._capture.live_run import Once
from ._errors import InputError, UnsupportedError, suggestion
from ._executable import Executable
from ._jit import Function
from ._model import Model
from ._program import Program
from ._step_function import WHOLE, Step, Variable, step, to_arrays
from ._traced import Traced

Record = int | Mapping[Any, int] | None


@dataclass
class StepJob:
    """One run of steps, in the names of the graph."""

    executable: Executable
    inputs: dict[str, Any]
    sizes: dict[str, int]
    outs: Mapping[str, Any]
    on_device: bool
    # Pairs of an input and an output.
    carries: list[tuple[str, str]]
    number: str | None
    records: list[tuple[str, int]]
    # What the caller gets for the outputs and for the records.
    assemble: Callable[[dict[str, Any], dict[str, Any]], tuple[Any, Any]]


def _refuse_given(number: str | None, given: Container[Any]) -> None:
    if number in given:
        raise InputError(
            f"`{number}` is the step's number, so the call cannot give it; set `first`, and give "
            "the arguments that follow it by name"
        )


class ProgramSteps:
    """Makes jobs for a program."""

    def __init__(self, program: Program, carry: Any, number: str | None, record: Record) -> None:
        carry = {} if carry is None else carry
        if not (
            isinstance(carry, Mapping) and all(type(x) is str for x in [*carry, *carry.values()])
        ):
            raise InputError("a program's `carry` is a dict of names, as in {'input': 'output'}")
        self._program, self._carries = program, list(carry.items())
        self._number, self._record = number, record

    def job(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> StepJob:
        program = self._program
        if isinstance(program, Model):
            names = program._optional & {*kwargs, *dict(self._carries)}
            program = (program._overriding(names) if names else program)._deciding_by(kwargs)
        sizes, outs = program._options(kwargs)
        inputs, outputs = program._bind(args, kwargs), list(program.outputs)
        _refuse_given(self._number, inputs)
        every = self._record
        records = dict.fromkeys(outputs, every) if isinstance(every, int) else every or {}
        return StepJob(
            program._general,
            inputs,
            sizes,
            outs,
            any(type(array) is DeviceArray for array in inputs.values()),
            self._carries,
            self._number,
            [(str(name), every) for name, every in records.items()],
            lambda results, records: ({name: results[name] for name in outputs}, records),
        )


class FunctionSteps:
    """The same for a `jit` function, which is traced inside `step`."""

    def __init__(
        self, function: Function[Any], carry: Any, number: str | None, record: Record
    ) -> None:
        if isinstance(carry, str):
            carry = {carry: WHOLE}
        elif isinstance(carry, Sequence):
            if len(named := [name for name in carry if name is not None]) != len(set(named)):
                raise InputError(f"`carry` names a parameter twice: {carry!r}")
            carry = {name: i for i, name in enumerate(carry) if name is not None}
        elif not (carry is None or isinstance(carry, Mapping)):
            raise InputError(f"`carry` is a parameter's name, a tuple or a dict, not {carry!r}")
        self._function, self._carry, self._number = function, dict(carry or {}), number
        self._is_whole = isinstance(record, int)
        self._records = {WHOLE: record} if isinstance(record, int) else dict(record or {})
        self._parameters = {each.name: each for each in parameters(function._function)}
        is_open = any(each.kind is each.VAR_KEYWORD for each in self._parameters.values())
        for name in [*self._carry, *([] if number is None else [number])]:
            if name not in self._parameters and not is_open:
                hint = suggestion(name, self._parameters)
                raise InputError(f"the function has no parameter `{name}`{hint}")
        if number in self._carry:
            raise InputError(f"`{number}` is the step's number, so nothing can be carried into it")
        self._steppers: dict[tuple[Any, ...], Function[Any]] = {}

    def job(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> StepJob:
        out = None if self._function._has_own_out else kwargs.pop("out", None)
        call, plan = self._arguments(list(args), kwargs)
        traced, slots = self._stepper(plan)._find(call)
        if isinstance(traced, Once):
            traced.cancel()
            raise UnsupportedError(
                "the function's Python code must run at each call, as it draws random numbers, "
                "assigns to an object or reads state that kfuse cannot, and steps run only "
                "kernels; pass its state as arguments to carry, and draw with "
                "kfuse.random_normal(seed, step, shape)"
            )
        if traced.executable is None:
            raise UnsupportedError("the function computes no array; call it in a for loop")
        outs = {} if out is None else traced.places_for(Step(out, *[None] * 5))
        if traced.writes:
            traced._check_writes(call)
            outs |= {name: traced._memory(call, i) for name, i in traced.writes.items()}
        read = {i: name for name, i in traced.arrays.items()}
        written = {i: name for name, i in traced.writes.items()}
        inputs = _shaped(
            traced, [read.get(i) if kind == "argument" else None for kind, i in traced.results]
        )
        names = [
            which if kind == "output" else written.get(which) if kind == "argument" else None
            for kind, which in traced.results
        ]
        outputs = _shaped(traced, names)
        pairs = [
            *zip(inputs.old, outputs.new, strict=True),
            *((read.get(i), name) for i, name in written.items()),
        ]
        records = []
        for part, every in zip(outputs.recorded, self._records.values(), strict=True):
            leaves: list[Any] = []
            _tree.flatten(part, leaves)
            records += [(name, every) for name in leaves if name is not None]

        def assemble(results: dict[str, Any], stacks: dict[str, Any]) -> tuple[Any, Any]:
            for name in outputs.weak:
                if type(results[name]) is np.ndarray and name not in outs:
                    results[name] = results[name].item()
            parts = _shaped(traced, [name and stacks.get(name) for name in names]).recorded
            kept = parts[0] if self._is_whole else dict(zip(self._records, parts, strict=True))
            return traced.assemble(call, slots, results, outs).result, kept

        given = traced.inputs(call, slots)
        given.pop(inputs.number, None)
        return StepJob(
            traced.executable,
            given,
            traced.sizes(slots),
            outs,
            call.on_device,
            [(name, output) for name, output in pairs if name is not None],
            inputs.number,
            list(dict.fromkeys(records)),
            assemble,
        )

    def _arguments(
        self, args: list[Any], kwargs: dict[str, Any]
    ) -> tuple[Arguments, tuple[Any, ...]]:
        """The call with arrays for the numbers that change, and what `step` is to do with it."""
        positional = parameter_names(self._function._function, len(args))
        _refuse_given(self._number, [*positional, *kwargs])
        carried = []
        for name, part in self._carry.items():
            if name not in positional and name not in kwargs:
                parameter = self._parameters.get(name)
                if parameter is None or parameter.default is parameter.empty:
                    raise InputError(f"`{name}` is carried, so the call must give its first value")
                kwargs[name] = parameter.default
            place = positional.index(name) if name in positional else name
            holder: Any = args if name in positional else kwargs
            holder[place], kinds = to_arrays(holder[place])
            carried.append(Variable(name, place, kinds, part))
        if self._number is not None:
            kwargs[self._number] = np.zeros((), np.int64)
        plan = tuple(carried), self._number, tuple(self._records), tuple(positional)
        return Arguments(tuple(args), kwargs), plan

    def _stepper(self, plan: tuple[Any, ...]) -> Function[Any]:
        if plan not in self._steppers:
            inner = self._function._function
            wrapper = functools.update_wrapper(
                functools.partial(step, inner, *plan), inner, updated=()
            )
            stepper = Function(wrapper, self._function._settings)
            # So a later run with another count or first number builds nothing.
            stepper._traces.programs = self._function._traces.programs
            self._steppers[plan] = stepper
        return self._steppers[plan]


def _shaped(traced: Traced, leaves: list[Any]) -> Step:
    """What `step` returned, with these leaves."""
    return _tree.unflatten(traced._structure, iter(leaves))

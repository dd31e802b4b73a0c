"""The public names, which must keep working for good, and their docstrings."""

import dataclasses
import inspect

import pytest

import kfuse
import kfuse.torch

# Each name, and for a class its public members.
KFUSE = {
    "DeviceArray": "dtype ndim shape",
    "DeviceInfo": "caveats index kind name platform",
    "Function": "builds explain graph source traces",
    "Port": "dtype shape",
    "Program": "build builds explain graph inputs outputs source",
    "Stepped": "done outputs records",
    "Steps": "",
    "Stream": "run_batches run_dask",
} | dict.fromkeys(
    """
    __version__ devices empty_cache jit load parse synchronize to_device
    DeviceError Error FileError GraphError InputError OutOfMemoryError OutOfRangeError
    UnsupportedError
    erf erfc fma gelu layer_norm log_softmax logsumexp relu rms_norm rsqrt sigmoid silu softmax
    softplus random_bits random_normal random_uniform avg_pool conv conv_transpose max_pool
    top_k cond fori_loop scan while_loop
    """.split(),
    "",
)
TORCH = {"Report": "calls constants explain", "backend": "", "reports": ""}


def public(names):
    return {name for name in names if not name.startswith("_")}


def fields(item):
    return (
        [field.name for field in dataclasses.fields(item)] if dataclasses.is_dataclass(item) else []
    )


def members(item):
    return public([*vars(item), *fields(item)]) if inspect.isclass(item) else set()


@pytest.mark.parametrize(("module", "names"), [(kfuse, KFUSE), (kfuse.torch, TORCH)])
def test_the_names_are_pinned_and_documented(module, names):
    assert sorted(module.__all__) == sorted(names) and module.__doc__
    assert public(vars(module)) - {"torch"} == public(names)
    for name in public(names):
        item = getattr(module, name)
        assert members(item) == set(names[name].split()), name
        assert item.__doc__ and not item.__doc__.startswith(f"{name}("), name
        for member in members(item):
            if member in fields(item):
                assert f"`{member}`" in item.__doc__, (name, member)
            else:
                assert getattr(item, member).__doc__, (name, member)

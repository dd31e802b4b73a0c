"""Scatters, sorts and searches in the `torch.compile` backend, against eager PyTorch."""

import pytest
import torch
import torch.nn.functional as F
from torch_support import INTERPRET, compiled, gradients

import kfuse

pytestmark = [
    pytest.mark.usefixtures("reports"),
    pytest.mark.filterwarnings("ignore:.*(index_reduce|reduce argument|non-contiguous)"),
]

EXACT = {"rtol": 0, "atol": 0, "equal_nan": True}


def assert_all_fused(reports):
    assert reports() and not any(x.fallbacks for x in reports()), "\n".join(map(str, reports()))


def draw(rows=4):
    torch.manual_seed(rows)
    return torch.randn(rows, 6), torch.randn(rows, 6), torch.randint(0, 4, (rows, 6))


def scatters(x, y, i):
    return [
        *(x.scatter_add(0, i, y), x.scatter_add(-1, i, y), x.scatter(1, i, y), x.scatter(0, i, 2)),
        *(x.scatter(1, i[:, :1], y[:, :1]), x.scatter(1, i[:2, :3], 1), x.index_fill(0, -i[0], 3)),
        *(x.index_add(1, i[0], y), x.index_add(0, i[:, 0].int(), y, alpha=2)),
        *(x.index_copy(1, i[0], y), x[0, 0].index_add(0, i[0, 0] * 0, y[0, 0])),
        *(x.index_put((i, i - 4), y, accumulate=True), x.index_put((i[:, 0],), y[0])),
        *(x.index_put((i > 1,), y[0, 0].detach()), x.index_put((i[:, 0] > 1,), y[0].detach())),
        x.index_put((i > 1,), y[0, :1].detach(), accumulate=True),
    ]


def reducing(x, y, i):
    ways = [
        (way, flag) for way in ("sum", "prod", "mean", "amax", "amin") for flag in (True, False)
    ]
    return [
        *(x.scatter_reduce(1, i, y, way, include_self=flag) for way, flag in ways),
        *(x.index_reduce(1, i[0], y, way, include_self=flag) for way, flag in ways[2:]),
    ]


def gathers(x, y, i):
    cube = x.view(-1, 2, 3).clone()
    cube[i[0], :, i[1] - 3] = y.view(-1, 2)[:6]
    return [
        *(F.embedding(i, x), F.embedding(i, x, padding_idx=1, scale_grad_by_freq=True)),
        *(x[i], x[:, i - 3], x[i, i], cube[i[0], :, i[1] - 3], x.gather(0, i[:2, :3])),
        *(x.index_select(1, i[0]), F.interpolate(x[None, None], (7, 9), mode="bilinear")),
    ]


def sorts(x, y, i):
    edges = y[0].sort().values
    return [
        *(*x.sort(), *x.sort(0, descending=True), x.t().argsort(), *i.sort(stable=True, dim=1)),
        *(*x.topk(2), *x.topk(3, 0, largest=False), x.topk(1).values, *x[0, 0].sort()),
        *(*x.kthvalue(2), *x.kthvalue(1, 0, True), *x.median(1), *x.median(0, True), x.median()),
        *(*x.cummax(1), *x.cummin(0), *i.cummax(-1), *i.median(1), *(i > 1).cummin(0)),
        *(torch.searchsorted(edges, x), torch.bucketize(i, i[0].sort().values, right=True)),
        torch.searchsorted(y[0], i, sorter=y[0].argsort(), side="right", out_int32=True),
        torch.searchsorted(i[0].sort().values, 1.5),
    ]


@pytest.mark.parametrize("function", [scatters, reducing, gathers, sorts])
def test_operations_and_their_gradients(function, reports):
    torch.testing.assert_close(gradients(compiled(function), draw()), gradients(function, draw()))
    assert_all_fused(reports)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int8, torch.bool])
def test_scatters_have_the_bits_of_eager_mode(dtype, reports):
    def function(x, y, i):
        return [
            *(x.scatter_add(1, i, y), x.scatter_add(0, i[:3, :2], y), x.scatter(0, i[:0], y)),
            *(x.index_add(1, i[0], y), x.index_put((i, i), y, accumulate=True)),
            *(x.scatter_reduce(1, i, y, way, include_self=False) for way in ("amax", "amin")),
        ]

    x, y, i = draw()
    x, y = (z.mul(30).where(i != 2, 0).to(dtype) for z in (x, y))
    # Eager mode adds 16-bit floats in `float32` in only some of these.
    wide = torch.float32 if dtype.is_floating_point else dtype
    want = [z.to(dtype) for z in function(x.to(wide), y.to(wide), i)]
    torch.testing.assert_close(compiled(function)(x, y, i), want, **EXACT)
    assert_all_fused(reports)


def test_special_values_and_ties(reports):
    def function(x, edges):
        return [
            *(*x.sort(stable=True), *x.sort(stable=True, descending=True), x.topk(3).values),
            *(*x.cummax(1), *x.cummin(1), *x.median(1), x.median(), x.kthvalue(6).values),
            *(torch.bucketize(x, edges), torch.bucketize(x, edges, right=True), *x[:0].sort()),
        ]

    nan, inf = torch.nan, torch.inf
    x = torch.tensor(
        [[0, -0.0, nan, 1, nan, -inf], [2, 1, 2, 1, 2, inf], [-0.0, 0, 0, -0.0, 1, -1]]
    )
    inputs = x, torch.tensor([-inf, 0, 0, 2])
    torch.testing.assert_close(compiled(function)(*inputs), function(*inputs), **EXACT)
    assert_all_fused(reports)


@pytest.mark.parametrize("bad", [4, -1, -5])
def test_a_bad_index_raises_as_in_eager_mode_and_changes_nothing(bad):
    calls = [lambda x, i: x.index_add_(0, i, x + 1), lambda x, i: x.scatter_(0, i, 2.0)]
    calls += [lambda x, i: x.index_put_((i,), x + 1)] * (bad != -1)
    for call in calls:
        x, i = torch.zeros(4), torch.tensor([0, 1, bad, 2])
        with pytest.raises((IndexError, RuntimeError)) as eager:
            call(x.clone(), i)
        with pytest.raises(eager.type) as fused:
            compiled(call)(x, i)
        assert isinstance(fused.value, kfuse.OutOfRangeError) and not x.any()


def step(x, y, i):
    top = (F.embedding(i, x).sum(1) * y).topk(2)
    return [top.values, x.new_zeros(4, 6).index_add(0, i[:, 0], y.exp()), x.median(0).values]


def test_changing_lengths_are_traced_a_few_times(reports):
    fused = compiled(step, INTERPRET, dynamic=True)
    for rows in (5, 7, 8, 9, 11, 12):
        torch.testing.assert_close(gradients(fused, draw(rows)), gradients(step, draw(rows)))
    assert_all_fused(reports)
    assert max(r._function.traces for report in reports() for r in report._regions) <= 3


def test_a_training_step_on_the_device(reports):
    torch.testing.assert_close(
        gradients(compiled(step, {}), draw(300)), gradients(step, draw(300)), rtol=1e-4, atol=1e-3
    )
    assert_all_fused(reports)

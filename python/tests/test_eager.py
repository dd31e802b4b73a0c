"""The corners of eager PyTorch: its numbers, its errors, its memory and its constant rows."""

import math

import pytest
import torch
import torch.nn.functional as F
from differential import listed

import kfuse
import kfuse.torch


@pytest.fixture(autouse=True)
def graphs():
    """Gives the text of each of kfuse's graphs that this test has run."""
    torch.compiler.reset()
    torch.manual_seed(0)
    earlier = kfuse.torch.reports()

    def texts():
        regions = [r for x in kfuse.torch.reports() if x not in earlier for r in x._regions]
        found = [str(region._last[0].executable.graph) for region in regions if region.calls]
        assert found, "nothing ran in kfuse"
        return "\n".join(found)

    return texts


def compiled(function, interpret=True, **flags):
    options = {"interpret": interpret}
    return torch.compile(function, backend="kfuse", options=options, fullgraph=True, **flags)


def function_of(code, names):
    return eval(f"lambda {names}: [{', '.join(listed(code))}]", {"torch": torch, "F": F})


def assert_equal(got, want):
    torch.testing.assert_close(got, want, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_inputs_and_results_stay_resizable(dtype):
    def function(x):
        return [x + 1, (x * 2).view(-1)[1:], x.t().exp(), x.sum()]

    fused = compiled(function, interpret=dtype is torch.bfloat16)
    for rows in (3, 5, 4):
        x = torch.randn(rows, 2).to(dtype)
        results = fused(x)
        torch.testing.assert_close(results, function(x), check_stride=True)
        for tensor in (x, *results):
            tensor.resize_(100).zero_()


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int32, torch.float32])
def test_integers_wrap_as_constants_and_as_arguments(dtype, graphs):
    function = function_of("x * n; x + n; n - x; x // n; x % n; x < n; x == n; x / n", "x, n")
    x, changing = torch.tensor([3, 5, 44, 100], dtype=dtype), compiled(function)
    for n in (2654435761, 3, 300, -7, 2654435761, 2**60 + 2**36 + 1):
        assert_equal(changing(x, n), function(x, n))
    assert "f64" not in graphs()


def test_a_number_that_comes_to_overflow_raises():
    code = "x.clamp(max=n); x.clamp(min=-n); x.add(x, alpha=k); torch.full_like(x, k); x**k"
    function, x = function_of(code, "x, n, k"), torch.tensor([3, 5], dtype=torch.int8)
    fused = compiled(function)
    for n, k in [(2, 2), (3, 4), (300, 5)]:
        assert_equal(fused(x, n, k), function(x, n, k))
    for n, k in [(-300, 2), (2, 300), (2, -1)]:
        for run in (function, fused):
            with pytest.raises(RuntimeError):
                run(x, n, k)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_numbers_round_to_16_bits_where_eager_rounds_them(dtype, graphs):
    code = """
        x % s; s % x; x.fmod(s); x + s; s - x; x * s; x / s; s / x; x // s; x < s; x == s
        x.clamp(s); torch.where(x > 1, x, s); x.masked_fill(x > 1, s); F.pad(x, (1, 0), value=s)
        x.add(x, alpha=s); torch.full_like(x, s); F.threshold(x, s, s); x * i; x + i; x * i[2]
        x % d; x * d; d * x; x + d; x < d
    """
    function = function_of(code, "x, s, i, d")
    x = torch.cat([torch.tensor([7, 0.1, 0.3]), torch.randn(61) * 3]).to(dtype)
    others, fused = (
        (torch.arange(64) * 517 + 1, torch.tensor(0.1, dtype=torch.float64)),
        compiled(function),
    )
    for s in (0.1, 0.3):
        assert_equal(fused(x, s, *others), function(x, s, *others))
    assert "f64" not in graphs()


def test_powers_have_eagers_special_values():
    function = function_of("x**0.5; x**-0.5; x.half()**0.5; x**torch.full_like(x, 0.5)", "x")
    x = torch.tensor([-0.0, 0.0, -math.inf, math.inf, 4])
    assert_equal([1 / y for y in compiled(function)(x)], [1 / y for y in function(x)])


def test_a_whole_exponent_gives_the_same_bits_once_it_has_changed():
    x, power = torch.rand(500) + 0.5, compiled(lambda x, n: x**n)
    first = power(x, 3)
    power(x, 4)
    assert_equal(power(x, 3), first)


REJECTED = """
    i // (i - 1); i % (i - 1); i.fmod(0); i.div(i - 1, rounding_mode='trunc'); 7 // (i - 1)
    i.to(torch.uint8) // 256; F.embedding(i - 1, x); F.embedding(i + 1, x); x[i + 1]
    x.gather(0, i[:, None] - 1); x.index_select(1, i - 1); x.scatter(1, i[:, None] - 1, 2.0)
    F.cross_entropy(x, i - 1); F.cross_entropy(x, i + 1); F.cross_entropy(x, i.int())
    F.one_hot(i, 2); F.binary_cross_entropy(x + 9, x.sigmoid()); x.half().masked_fill(x > 0, -1e9)
    x.half().clamp(1e9); i.to(torch.int8).fill_(300); F.gelu(i); (i > 0).argmax()
"""


@pytest.mark.parametrize("code", listed(REJECTED))
def test_it_raises_where_eager_does(code):
    function, arguments = function_of(code, "x, i"), (torch.randn(3, 3), torch.arange(3))
    with pytest.raises((RuntimeError, IndexError)) as eager:
        function(*arguments)
    with pytest.raises(eager.type) as ours:
        compiled(function)(*arguments)
    assert not isinstance(ours.value, torch._dynamo.exc.TorchDynamoException)


def test_a_kernel_reports_a_division_by_zero():
    divide, x = compiled(lambda a, b: a // b + 1, interpret=False), torch.tensor([4, 4])
    with pytest.raises(RuntimeError, match="ZeroDivisionError") as caught:
        divide(x, torch.tensor([2, 0]))
    assert isinstance(caught.value, kfuse.Error)
    assert divide(x, torch.tensor([2, -3])).tolist() == [3, -1]


def test_float32_code_needs_no_doubles(graphs):
    def function(x, rate, step):
        y = F.batch_norm(x, torch.zeros(4), torch.ones(4), training=True) / x.shape[0] ** 0.5
        y = y * rate / (1 - 0.9**step) + (x > rate * 2) * (1 / x.shape[0])
        return (y + torch.arange(0, 10, 0.1).sum() + x.var(0) * (rate + 1)).mean() * rate

    fused = compiled(function, dynamic=True)
    for rows, rate, step in [(5, 0.1, 2), (7, 0.2, 3)]:
        x = torch.randn(rows, 4, requires_grad=True)
        got, want = fused(x, rate, step), function(x, rate, step)
        torch.testing.assert_close(got, want)
        torch.testing.assert_close(*(torch.autograd.grad(y, x) for y in (got, want)))
    assert "f64" not in graphs()


def norms(x, w):
    length = x.shape[-1]
    return [
        F.layer_norm(x, (length,), w[0].expand(length)),
        F.group_norm(x, 1, w),
        F.instance_norm(x, weight=w),
        F.batch_norm(x, None, None, w, training=True),
    ]


@pytest.mark.parametrize("length", [3, 1000])
def test_the_norms_of_a_constant_row_are_zero(length):
    w = torch.tensor([0.7, 1.3], requires_grad=True)
    fused = compiled(norms)
    spreads = compiled(lambda x: [x.var(-1), x.std(), torch.var_mean(x, 0)[1] - x[0]])
    seed, gradients = torch.randn(2, 2, length), []
    for value in (0.0, 12345.678, -0.1, 1e20, 3e38):
        x = torch.full((2, 2, length), value, requires_grad=True)
        results = fused(x, w)
        assert not any(y.any() for y in results + spreads(x.detach()))
        gradients.append(torch.autograd.grad(results, (x, w), [seed] * 4))
    # A norm does not change with a shift of its input, and so nor do its gradients.
    x = torch.zeros(2, 2, length, requires_grad=True)
    want = torch.autograd.grad(norms(x, w), (x, w), [seed] * 4)
    torch.testing.assert_close(gradients, [want] * len(gradients), rtol=1e-4, atol=1e-2)


@pytest.mark.filterwarnings("ignore:.*degrees of freedom")
def test_variances_of_special_rows():
    function = function_of(
        "x.var(1); x[:, :0].var(1); x[:, :1].var(1); x.std(1, correction=5)", "x"
    )
    x = torch.tensor([[1, math.inf, 2], [math.nan, 0, 1], [1e30, -1e30, 3e30], [1e4, 1e4 + 1, 1e4]])
    torch.testing.assert_close(compiled(function)(x), function(x), equal_nan=True)

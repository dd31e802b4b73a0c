"""The `torch.compile` backend against eager PyTorch."""

import copy
import gc

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch_support import INTERPRET, compiled, gradients
from transformer import Block, trainer

pytestmark = pytest.mark.usefixtures("reports")


def fallbacks(reports):
    return {name for report in reports() for name in report.fallbacks}


def test_a_transformer_block_trains_as_in_eager_mode(reports):
    eager = trainer(lambda block: block)
    fused = trainer(lambda block: torch.compile(block, backend="kfuse"))
    want, got = [eager() for _ in range(20)], [fused() for _ in range(19)]
    with torch.profiler.profile() as profile:
        got.append(fused())
    assert want[-1] < 0.9 * want[0]
    assert got == pytest.approx(want, rel=1e-5)

    forward, backward = reports()
    assert {"native_layer_norm", "_softmax", "gelu"} <= forward.fused
    assert {
        "native_layer_norm_backward",
        "_softmax_backward_data",
        "gelu_backward",
    } <= backward.fused
    assert fallbacks(reports) <= {"mm", "bmm", "addmm"}
    assert forward.calls >= 20 and backward.calls >= 20 and "kernel" in forward.explain()
    # PyTorch's own profiler agrees that it ran none of them, nor their pieces.
    ran = " ".join(event.key for event in profile.key_averages())
    assert "aten::bmm" in ran or not fallbacks(reports)
    for name in ("norm", "softmax", "gelu", "aten::exp ", "aten::erf", "aten::var", "aten::amax"):
        assert name not in ran + " "


def assert_matches(function, inputs, **tolerance):
    got, want = gradients(compiled(function), inputs), gradients(function, inputs)
    torch.testing.assert_close(got, want, equal_nan=True, **tolerance)
    assert [y.stride() for y in got[0] if y.numel() > 1] == [
        y.stride() for y in want[0] if y.numel() > 1
    ]


def activations(x, y, i):
    names = "relu gelu silu mish elu celu selu leaky_relu hardtanh hardswish hardsigmoid softplus"
    names += " logsigmoid softshrink hardshrink softsign tanh sigmoid glu"
    results = [getattr(F, name)(x) for name in names.split()]
    return [*results, F.gelu(x, approximate="tanh"), F.softmax(x, 0), F.log_softmax(x, 1)]


def arithmetic(x, y, i):
    p = x.abs() + 0.5
    return [
        *(getattr(p, name)() for name in "sqrt rsqrt reciprocal log log2 log1p exp expm1".split()),
        *(getattr(x, name)() for name in "sin cos atan sinh erf floor round sign neg frac".split()),
        *(torch.add(x, y, alpha=2), 1 - x, x * i, x / p, 2 / p, x % 1.5, p**y, x**2, x**3, p**-0.5),
        *(2**x, x.maximum(y), x.clamp(-1, 0.5), x.clamp(min=y), x.lerp(y, 0.3), x.atan2(y)),
        *(torch.where(x > y, x, 0), x.masked_fill(i > 2, -1), x.addcmul(y, p, value=2), x.double()),
        *(x.div(p, rounding_mode="floor"), x.t() + 1, x.t().contiguous(), x + y.sum().double()),
    ]


def integers(x, y, i):
    n, b = i - 2, i > 1
    return [
        *(x + 0, n // 3, n % 3, n.fmod(3), n.div(2, rounding_mode="trunc"), n / 2, n * 0.5, n**2),
        *(n.int() + i, i.to(torch.uint8) * 100, n & 5, ~n, i << 2, n.abs(), n.exp(), x.long()),
        *(b + b, b * b, b & ~b, b.logical_xor(x), n == 1.5, n < x, b.sum(), b.any(0), b.all()),
        *(n.sum(1), n.cumsum(0), n.amax(), n.argmax(1), (x / n).isinf(), (0 * x / n).sign()),
    ]


def reductions(x, y, i):
    return [
        *(x.sum(), x.sum((0, 1), keepdim=True), x.mean(0), x.amax(1), x.max(), x.var(1), x.std()),
        *(x.logsumexp(1), x.norm(dim=1), x.cumsum(1), x.argmin(), F.normalize(x), x.sum().sum(0)),
        *x.max(0),
        *torch.var_mean(x, 0, correction=0),
        *(F.layer_norm(x, (6,), y[0], y[1]), F.rms_norm(x, (6,), y[0]), F.group_norm(x, 2, y[0])),
        F.batch_norm(x, None, None, y[0], y[1], training=True),
        *(F.mse_loss(x, y), F.smooth_l1_loss(x, y), F.cross_entropy(x, i[:, 0], ignore_index=1)),
        F.binary_cross_entropy_with_logits(x, y.sigmoid()),
    ]


def layouts(x, y, i):
    changed = x.clone()
    changed[1:, ::2] = y[1:, 1::2]
    changed[0] += 1
    moved = [
        *(x.view(2, -1), x[1], x[:, 1:-1:2], x.t()[None].expand(2, -1, -1), x[:1].squeeze()),
        *(torch.cat([x, i], 1), torch.stack([x, y]), x.flip(0), x.roll(2, 1), x.repeat(2, 1)),
        *(x.tril(), F.pad(x, (1, -1, 0, 2), value=3), torch.arange(6) * x, torch.ones_like(x) + x),
        *x.chunk(4, 1),
        *x.split([1, 3]),
        *x.unbind(),
        changed,
    ]
    gathered = [F.embedding(i, x.t()), x.gather(1, i), x.index_select(1, i[0]), x[:, i - 3]]
    return [z * 2 for z in moved] + gathered


@pytest.mark.parametrize("function", [activations, arithmetic, integers, reductions, layouts])
def test_operations_and_their_gradients(function, reports):
    inputs = torch.randn(4, 6), torch.randn(4, 6), torch.randint(0, 6, (4, 6))
    assert_matches(function, inputs, rtol=1e-5, atol=1e-5)
    assert not fallbacks(reports), "\n".join(map(str, reports()))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_other_floats(dtype, reports):
    def function(x, w):
        return [F.softmax(F.layer_norm(x, (8,), w) * 0.3, -1), (x * w).sum(0), x > 0.1]

    tolerance = 4 * torch.finfo(dtype).eps
    assert_matches(
        function,
        [torch.randn(4, 8).to(dtype), torch.randn(8).to(dtype)],
        rtol=tolerance,
        atol=tolerance,
    )
    assert not fallbacks(reports)


def test_what_is_unsupported_stays_with_pytorch_and_is_reported(reports):
    def function(x, w):
        h = F.conv2d(x.tanh(), w).relu()
        spectrum = torch.fft.rfft(h).mul(2).abs()
        return [h.logcumsumexp(-1) + 1, spectrum, h.unfold(2, 2, 1).exp(), h.permute(0, 2, 3, 1)]

    x = torch.randn(2, 3, 5, 5).contiguous(memory_format=torch.channels_last)
    assert_matches(function, [x, torch.randn(4, 3, 2, 2) / 4], rtol=1e-4, atol=1e-4)
    forward = reports()[0]
    assert {"tanh", "relu", "exp"} <= forward.fused
    assert "complex64" in forward.fallbacks["mul"] and "logcumsumexp" in forward.fallbacks
    assert "in PyTorch: logcumsumexp (1 nodes): kfuse has no aten.logcumsumexp" in str(forward)
    assert "the option `whole`" in forward.fallbacks["convolution"]


def test_dropout_draws_the_numbers_of_eager_mode():
    def function(x):
        return [F.dropout((x @ x).sin() @ x, 0.5).exp(), F.dropout(x, 0.25) + torch.rand(4, 4)]

    x, results = torch.randn(4, 4), []
    for run in (compiled(function), function):
        torch.manual_seed(3)
        results.append(gradients(run, [x]))
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("matmul", [False, True])
def test_changing_shapes_are_traced_a_few_times(matmul, reports):
    block = Block(8, heads=2)
    fused = compiled(block, INTERPRET | {"matmul": matmul}, dynamic=True)
    for batch, time in [(3, 5), (4, 7), (5, 6), (6, 11), (9, 3), (7, 7), (2, 13)]:
        x = torch.randn(batch, time, 8)
        got, want = (gradients(lambda x, f=f: [f(x)], [x]) for f in (fused, block))
        torch.testing.assert_close(got, want)
    assert bool(fallbacks(reports)) != matmul
    assert max(r._function.traces for report in reports() for r in report._regions) <= 3


def test_buffers_inputs_and_results_can_be_changed_in_place():
    eager = nn.Sequential(nn.Linear(4, 4), nn.ReLU(inplace=True), nn.BatchNorm1d(4))
    model = copy.deepcopy(eager)
    x = torch.randn(5, 4)
    for run in (compiled(model), eager):
        run(x).mul_(2).sum().backward()
    torch.testing.assert_close(model.state_dict(), eager.state_dict())
    torch.testing.assert_close(model[0].weight.grad, eager[0].weight.grad)

    with torch.inference_mode():
        y = x.clone()
        view = compiled(lambda y: y.add_(1)[0])(y)
        view.zero_()
        torch.testing.assert_close(y, torch.cat([torch.zeros(1, 4), x[1:] + 1]))


def test_a_result_outlives_its_graph():
    x = torch.randn(6, 4).t()
    y = compiled(lambda x: x.exp(), {})(x)
    torch.compiler.reset()
    gc.collect()
    torch.testing.assert_close(y, x.exp(), check_stride=True)


def test_an_unknown_option_is_named():
    with pytest.raises(Exception, match="no option 'matmuls'; did you mean `matmul`"):
        compiled(lambda x: x + 1, {"matmuls": True})(torch.ones(1))


def test_equal_layers_share_one_build_and_others_do_not(reports):
    def layers(x, w, scales):
        for scale in scales:
            x = torch.tanh((x @ w) * scale)
        return x

    x, w, scales = torch.randn(4, 4), torch.randn(4, 4), [2, 2, 0.0, -0.0, 3, 3]
    torch.testing.assert_close(
        compiled(layers, dynamic=False)(x, w, scales[:2]), layers(x, w, scales[:2])
    )
    compiled(layers, dynamic=False)(x, w, scales)
    functions = [[region._function for region in report._regions] for report in reports()]
    assert [[each.index(function) for function in each] for each in functions] == [
        [0, 0],
        [0, 0, 2, 3, 4, 4],
    ]

"""The option `whole` of the `torch.compile` backend: operations, errors and constant weights."""

import copy
import inspect

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch_support import compiled, gradients

import kfuse

pytestmark = pytest.mark.usefixtures("reports")

WHOLE = {"whole": True}
INTERPRET = WHOLE | {"interpret": True}


def draw(*shape):
    return torch.randn(shape, dtype=torch.float64)


def assert_matches(function, *inputs, tolerance=1e-11):
    got, want = gradients(compiled(function, INTERPRET), inputs), gradients(function, inputs)
    torch.testing.assert_close(got, want, rtol=tolerance, atol=tolerance, equal_nan=True)


def test_convolutions_and_their_gradients():
    def function(x, w, b):
        odd = {"stride": (2, 3), "padding": (2, 1), "dilation": (2, 1), "groups": 2}
        last = x.contiguous(memory_format=torch.channels_last)
        return [
            *(F.conv2d(x, w, b, padding=1), F.conv2d(x, w[:, :2], **odd), F.conv2d(last, w, b, 2)),
            F.conv2d(x[0], w[:, :1], b, groups=4, padding="same"),
            F.conv1d(x[:, :, 0], w[:, :, 0], stride=4),
            F.conv3d(x[:, :, None], w[:, :, None], b, padding=(1, 0, 0)),
            F.conv_transpose2d(x, w[:, :2], b, output_padding=(1, 2), **odd),
            F.conv_transpose1d(x[:, :, 0], w[:, :, 0], dilation=3, output_padding=2),
            F.conv2d(x.detach(), w) + F.conv2d(x, w.detach()),
        ]

    assert_matches(function, draw(2, 4, 8, 7), draw(4, 4, 3, 3), draw(4))


def test_pools_and_their_gradients():
    def function(x):
        ceil = {"stride": 2, "padding": 1, "ceil_mode": True}
        return [
            *(F.max_pool2d(x, 2), F.max_pool1d(x[0], 3, 2), F.max_pool3d(x, 2, 1)),
            *F.max_pool2d(x, (3, 2), dilation=(1, 2), return_indices=True, **ceil),
            *F.adaptive_max_pool2d(x, (3, 4), return_indices=True),
            F.adaptive_max_pool3d(x, 2),
            *(F.avg_pool2d(x, 3, **ceil), F.avg_pool2d(x, 3, count_include_pad=False, **ceil)),
            *(F.avg_pool2d(x[0], 2, divisor_override=3), F.avg_pool3d(x[None], 2)),
            *(F.adaptive_avg_pool2d(x, size) for size in (1, (4, 1), (3, 9))),
            F.adaptive_avg_pool3d(x, 2),
        ]

    assert_matches(function, draw(2, 3, 8, 7))


def test_the_positions_of_equal_and_special_maxima():
    def function(x):
        pooled = F.max_pool2d(x, 3, 2, 1, return_indices=True)
        return [*pooled, *F.adaptive_max_pool2d(x, (2, 3), return_indices=True)]

    x = draw(1, 3, 5, 5).round()
    x[0, 1], x[0, 2, 1:3, 1:4] = -torch.inf, torch.nan
    assert_matches(function, x)


def test_upsampling_embeddings_and_their_gradients():
    def function(x, i):
        return [
            F.interpolate(x, scale_factor=2),
            F.interpolate(x, scale_factor=1.5, mode="nearest-exact"),
            F.interpolate(x, (7, 3), mode="bilinear"),
            F.interpolate(x[0], 9, mode="linear", align_corners=True),
            F.interpolate(x, (2, 3), mode="area"),
            F.pixel_shuffle(F.channel_shuffle(F.pixel_unshuffle(x[..., :4], 2), 2), 2),
            F.embedding(i, x[0, 0], padding_idx=1),
            F.embedding(i, x[0, 1], scale_grad_by_freq=True),
        ]

    assert_matches(function, draw(2, 2, 4, 5), torch.tensor([[0, 1, 3], [3, 3, 1]]))


def test_padding_windows_and_their_gradients():
    def function(x):
        return [
            F.pad(x[0], (2, 1), mode="reflect"),
            F.pad(x, (1, 2, 3, 0), mode="reflect"),
            F.pad(x, (1, 1, 0, 2, 1, 1), mode="reflect"),
            x.unfold(3, 3, 2),
            F.fold(F.unfold(x, 2, padding=1), (4, 5), 2, padding=1),
        ]

    assert_matches(function, draw(2, 3, 4, 5))


def test_attention_and_its_gradients():
    def function(q, k, v, mask):
        attend, (k2, v2) = F.scaled_dot_product_attention, (k[:, :2], v[:, :2])
        return [
            *(attend(q, k, v), attend(q, k, v, is_causal=True, scale=0.7), attend(q, k, v, mask)),
            attend(q, k2, v2, mask[0, 0], enable_gqa=True),
            attend(q, k2, v2, q.detach()[..., :1] * k.detach()[..., None, :, 0], enable_gqa=True),
            attend(q[0], k[0], v[0, ..., :2], is_causal=True),
        ]

    mask = torch.rand(2, 1, 3, 5) > 0.3
    mask[0, 0, 1] = False
    assert_matches(function, draw(2, 4, 3, 8), draw(2, 4, 5, 8), draw(2, 4, 5, 8), mask)


def test_16_bit_floats_round_once():
    def function(x, w):
        pooled = F.max_pool2d(x, 2), F.avg_pool2d(x, 3)
        return [F.conv2d(x, w, w[:, 0, 0, 0]), *pooled, F.scaled_dot_product_attention(x, x, x)]

    x, w = draw(1, 2, 6, 6).bfloat16(), draw(3, 2, 3, 3).bfloat16()
    want = [y.bfloat16() for y in function(x.double(), w.double())]
    torch.testing.assert_close(compiled(function, INTERPRET)(x, w), want, rtol=2**-7, atol=1e-6)


class Residual(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.conv = nn.Conv2d(channels, channels, 3, padding=1, bias=False)
        self.norm = nn.BatchNorm2d(channels)

    def forward(self, x):
        return F.relu(x + self.norm(self.conv(x)), inplace=True)


def resnet():
    stem = nn.Conv2d(3, 16, 5, 2, 2), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(3, 2, 1)
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, 10)
    model = nn.Sequential(*stem, Residual(16), Residual(16), *head)
    with torch.no_grad():
        model(torch.randn(4, 3, 16, 16) + 1)
    return model.eval()


@torch.no_grad()
def test_a_resnet_gives_an_image_the_same_bits_alone_and_in_a_batch(reports):
    model, images = resnet(), torch.randn(5, 3, 24, 24)
    fused = compiled(model, WHOLE)
    alone, batch = fused(images[3:4]), fused(images)
    torch.testing.assert_close(batch, model(images))
    assert torch.equal(alone[0], batch[3])
    for report in reports():
        assert (report.calls, report.constants, report.fallbacks) == (1, 18, {})


@torch.inference_mode()
def test_channels_last_and_changing_sizes_stay_one_call(reports):
    model = resnet().to(memory_format=torch.channels_last)
    fused = compiled(model, INTERPRET)
    for batch, height, width in [(2, 16, 16), (3, 20, 17), (4, 13, 22), (5, 18, 14)]:
        x = torch.randn(batch, 3, height, width).contiguous(memory_format=torch.channels_last)
        torch.testing.assert_close(fused(x), model(x))
    assert sum(report.calls for report in reports()) == 4


class Language(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.norm = nn.Embedding(40, 32), nn.RMSNorm(32)
        self.qkv, self.up = nn.Linear(32, 64, bias=False), nn.Linear(32, 64)

    def forward(self, tokens):
        x = self.words(tokens)
        heads = self.qkv(self.norm(x)).unflatten(-1, (8, 8)).transpose(1, 2).split([4, 2, 2], 1)
        mixed = F.scaled_dot_product_attention(*heads, is_causal=True, enable_gqa=True)
        x = x + mixed.transpose(1, 2).flatten(2)
        return F.linear(x + F.glu(self.up(x)), self.words.weight)


def test_a_transformer_runs_and_trains_whole(reports):
    model, tokens = Language(), torch.randint(40, (2, 7))
    with torch.no_grad():
        fused = compiled(model, WHOLE)
        got = fused(tokens)
        torch.testing.assert_close(got, model(tokens), rtol=1e-5, atol=1e-4)
        assert torch.equal(compiled(model, INTERPRET)(tokens[1:, :4]), got[1:, :4])
    assert [(report.calls, report.constants) for report in reports()] == [(1, 5), (1, 5)]
    losses = [
        F.cross_entropy(f(tokens).mT, tokens.flip(1)) for f in (compiled(model, INTERPRET), model)
    ]
    torch.testing.assert_close(*(torch.autograd.grad(x, [*model.parameters()]) for x in losses))


@pytest.mark.parametrize("options", [{}, {"norm_first": True, "activation": "gelu"}])
@torch.no_grad()
def test_pytorchs_own_encoder_layer_runs_whole(options):
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True, **options).double().eval()
    for parameter in layer.parameters():
        parameter.normal_()

    def function(x, future, padding):
        attend = layer.self_attn
        return [
            *(layer(x), layer(x, future), layer(x, None, padding), layer(x, future, padding)),
            *attend(x, x, x, padding),
            *attend(x, x, x, attn_mask=future, average_attn_weights=False),
            attend(x, x, x, need_weights=False)[0],
        ]

    inputs = draw(3, 5, 8), torch.ones(5, 5).triu(1).bool(), torch.arange(15).view(3, 5) % 7 == 6
    torch.testing.assert_close(compiled(function, INTERPRET)(*inputs), function(*inputs))


def test_a_fallback_names_the_operator_and_the_line():
    def function(x):
        y = x.exp()
        return y.logcumsumexp(0)

    line = inspect.getsourcelines(function)[1] + 2
    with pytest.raises(
        RuntimeError, match=rf"logcumsumexp at {__file__}:{line}: kfuse has no aten"
    ):
        compiled(function, INTERPRET)(draw(3))

    y = compiled(lambda x: F.pad(x[None], (1, 1), "replicate"), INTERPRET)(draw(3).requires_grad_())
    with pytest.raises(
        kfuse.UnsupportedError, match=rf"backward graph:\s+replication_pad1d_backward at {__file__}"
    ):
        y.sum().backward()


def test_a_graph_break_is_an_error():
    def function(x):
        y = x.exp()
        return y if y.sum() > 0 else -y

    line = inspect.getsourcelines(function)[1] + 2
    with pytest.raises(RuntimeError, match=f"breaks its graph at {__file__}:{line}"):
        torch.compile(function, backend="kfuse", options=INTERPRET)(draw(3))


def small():
    return nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4)).eval()


def step(model, **options):
    for parameter in model.parameters():
        parameter.grad = torch.ones_like(parameter)
    torch.optim.AdamW(model.parameters(), lr=0.5, **options).step()


CHANGES = {
    "load_state_dict": lambda m: m.load_state_dict(small().state_dict()),
    "assign": lambda m: m.load_state_dict(small().state_dict(), assign=True),
    "step": step,
    "fused step": lambda m: step(m, fused=True),
    "in place": lambda m: m[0].weight[1].add_(1),
    "data in place": lambda m: m[0].weight.data.mul_(2),
    "new data": lambda m: setattr(m[0].weight, "data", torch.randn(4, 4)),
    "transposed": lambda m: setattr(m[0].weight, "data", m[0].weight.data.t()),
    "numpy": lambda m: np.negative(a := m[0].bias.detach().numpy(), out=a),
    "storage": lambda m: m[0].bias.untyped_storage().fill_(0),
    "statistics": lambda m: (m.train()(torch.randn(5, 4)), m.eval()),
}


@torch.no_grad()
def test_no_change_of_a_weight_goes_unnoticed(reports):
    x = torch.randn(3, 4)
    for name, change in CHANGES.items():
        torch.compiler.reset()
        model = small()
        fused = compiled(model, INTERPRET)
        before = fused(x)
        change(model)
        after = fused(x)
        assert not torch.allclose(after, before), name
        torch.testing.assert_close(after, model(x), msg=name)
        assert reports()[-1].constants == 6, name


@torch.no_grad()
def test_a_weight_that_others_can_write_to_stays_an_input(reports):
    model, x = small(), torch.randn(3, 4)
    foreign = np.ones(4, np.float32)
    model[1].weight.data = torch.from_numpy(foreign)
    model[1].bias.share_memory_()
    views = [model[0].weight.detach().numpy(), np.from_dlpack(model[1].running_mean), foreign]
    fused = compiled(model, INTERPRET)
    for view in views:
        fused(x)
        view += 1
        torch.testing.assert_close(fused(x), model(x))
    assert reports()[-1].constants == 2

    # A view that is made later must not hide behind a comparison that found nothing new.
    late = model[0].bias.detach().numpy()
    fused(x)
    late += 1
    torch.testing.assert_close(fused(x), model(x))


@torch.no_grad()
def test_reading_keeps_the_constants_and_repeated_changes_end_them(reports, tmp_path):
    model, x = small(), torch.randn(3, 4)
    fused, address = compiled(model, INTERPRET), model[0].weight.data_ptr()
    first = fused(x)
    for _ in range(6):
        torch.save(model, tmp_path / "model.pt")
        assert torch.equal(fused(x), first)
    assert reports()[0].constants == 6 and model[0].weight.data_ptr() == address
    counts = []
    for _ in range(5):
        model[0].weight.data.add_(1)
        torch.testing.assert_close(fused(x), model(x))
        counts.append(reports()[0].constants)
    assert counts == [6, 6, 6, 0, 0]
    # As constants or as inputs, the weights give the same bits.
    got = fused(x)
    torch.compiler.reset()
    assert torch.equal(compiled(copy.deepcopy(model), INTERPRET)(x), got)


@torch.no_grad()
def test_models_that_share_a_graph_keep_their_own_weights(reports):
    run, x, kept = compiled(lambda model, x: model(x), INTERPRET), torch.randn(3, 4), small()
    for _ in range(6):
        for model in (kept, small()):
            torch.testing.assert_close(run(model, x), model(x))
    assert len(reports()) == 1


@torch.no_grad()
def test_a_buffer_that_the_graph_writes_to_is_no_constant(reports):
    eager, x = small().train(), torch.randn(5, 4)
    model = copy.deepcopy(eager)
    fused = compiled(model, INTERPRET)
    for _ in range(6):
        torch.testing.assert_close(fused(x), eager(x))
    torch.testing.assert_close(model.state_dict(), eager.state_dict())
    assert reports()[0].constants == 4

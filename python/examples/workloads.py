"""The graphs of `examples/workloads/` as NumPy functions. Each gives the same bits as its file."""

from typing import Any

import numpy as np

import kfuse

Array = Any


@kfuse.jit
def adam(p: Array, g: Array, m: Array, v: Array, rate: Array) -> tuple[Array, ...]:
    m_next = 0.9 * m + 0.1 * g
    v_next = 0.999 * v + 0.001 * g * g
    return m_next, v_next, p - rate * (m_next / (np.sqrt(v_next) + 1e-8) + 0.01 * p)


@kfuse.jit
def batch_norm(x: Array, gamma: Array, beta: Array) -> Array:
    d = x - x.mean(axis=(0, 2, 3), keepdims=True)
    scale = kfuse.rsqrt((d * d).mean(axis=(0, 2, 3), keepdims=True) + 1e-5)
    return np.maximum(d * scale * gamma + beta, 0)


@kfuse.jit
def bias_gelu(x: Array, bias: Array) -> Array:
    z = x + bias
    return 0.5 * z * (1 + kfuse.erf(z * 0.7071067811865476))


@kfuse.jit
def black_scholes(spot: Array, strike: Array, years: Array) -> tuple[Array, ...]:
    spread = 0.2 * np.sqrt(years)
    d1 = (np.log(spot / strike) + 0.12 * years) / spread
    discounted = strike * np.exp(-0.1 * years)
    call = 0.5 * (
        spot * (1 + kfuse.erf(d1 * 0.7071067811865476))
        - discounted * (1 + kfuse.erf((d1 - spread) * 0.7071067811865476))
    )
    return call, call - spot + discounted


@kfuse.jit
def column_stats(x: Array) -> tuple[Array, ...]:
    return x.min(axis=0), x.max(axis=0), (x * x).mean(axis=0)


@kfuse.jit
def cross_entropy(logits: Array, label: Array) -> Array:
    top = logits.max(axis=-1, keepdims=True)
    total = np.exp(logits - top).sum(axis=-1, keepdims=True)
    return np.log(total) + top - np.take_along_axis(logits, label, axis=-1)


@kfuse.jit
def filtered_revenue(day: Array, quantity: Array, price: Array, discount: Array) -> Array:
    chosen = (day >= 730) & (day < 1095) & (discount >= 0.05) & (discount <= 0.07) & (quantity < 24)
    return np.sum(np.where(chosen, price * discount, 0))


@kfuse.jit
def heat_step(u: Array) -> tuple[Array, ...]:
    centre = u[1:-1, 1:-1]
    change = 0.2 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * centre)
    return centre + change, np.abs(change).max()


@kfuse.jit
def layer_norm(x: Array, residual: Array, gamma: Array, beta: Array) -> tuple[Array, ...]:
    h = x + residual
    d = h - h.mean(axis=-1, keepdims=True)
    return h, d * kfuse.rsqrt((d * d).mean(axis=-1, keepdims=True) + 1e-5) * gamma + beta


@kfuse.jit
def layer_norm_backward(
    dy: Array, x: Array, mu: Array, rstd: Array, gamma: Array
) -> tuple[Array, ...]:
    unit = (x - mu) * rstd
    g = dy * gamma
    dx = (g - g.mean(-1, keepdims=True) - unit * (g * unit).mean(-1, keepdims=True)) * rstd
    return dx, (dy * unit).sum(axis=0), dy.sum(axis=0)


@kfuse.jit
def nearest_centroid(points: Array, centroids: Array) -> tuple[Array, ...]:
    d = points[:, None, :] - centroids
    distance = (d * d).sum(axis=-1)
    return distance.argmin(axis=-1), distance.min(axis=-1)


@kfuse.jit
def quantize(x: Array) -> tuple[Array, ...]:
    blocks = x.reshape(-1, 128, 32)
    scale = np.abs(blocks).max(axis=-1, keepdims=True) / 127
    return scale, np.round(blocks / scale).astype(np.int8).reshape(x.shape)


@kfuse.jit
def rms_norm_half(x: Array, weight: Array) -> Array:
    v = x.astype(np.float32)
    unit = v * kfuse.rsqrt((v * v).mean(axis=-1, keepdims=True) + 1e-6)
    return unit.astype(np.float16) * weight


@kfuse.jit
def rope(q: Array, c: Array, s: Array) -> Array:
    heads = q.reshape(-1, 8, 128)
    h = heads * kfuse.rsqrt((heads * heads).mean(axis=-1, keepdims=True) + 1e-6)
    return h * c + np.concatenate([-h[:, :, 64:], h[:, :, :64]], axis=-1) * s


@kfuse.jit
def running_share(x: Array) -> Array:
    return np.cumsum(softmax_short(x), axis=-1)


@kfuse.jit
def scaled_sum(a: Array, b: Array, k: Array) -> Array:
    return (a + b) * k


@kfuse.jit
def softmax(x: Array, keep: Array) -> Array:
    return softmax_short(np.where(keep, x * 0.125, -np.inf))


@kfuse.jit
def softmax_short(x: Array) -> Array:
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


@kfuse.jit
def swiglu(x: Array) -> Array:
    gate, up = np.split(x, 2, axis=1)
    return gate / (1 + np.exp(-gate)) * up


@kfuse.jit
def transpose_add(a: Array, b: Array) -> Array:
    return np.maximum(a + b.T, 0)

"""Triton kernels in place of the compiled norm, activation and rotation of a Llama layer."""

import triton
import triton.language as tl


@triton.jit
def _rmsnorm(x, residual, weight, out, x_stride, width, eps, ADD: tl.constexpr, N: tl.constexpr):
    row, columns = tl.program_id(0).to(tl.int64), tl.arange(0, N)
    inside = columns < width
    values = tl.load(x + row * x_stride + columns, inside, other=0).to(tl.float32)
    if ADD:
        values += tl.load(residual + row * width + columns, inside, other=0).to(tl.float32)
        tl.store(residual + row * width + columns, values, inside)
    values *= tl.rsqrt(tl.sum(values * values) / width + eps)
    values *= tl.load(weight + columns, inside).to(tl.float32)
    tl.store(out + row * width + columns, values, inside)


def _normalize(x, residual, weight, eps, out):
    x = x.view(-1, x.shape[-1])
    rows, width = x.shape
    assert out.is_contiguous()
    assert residual is None or residual.is_contiguous()
    add, block = residual is not None, triton.next_power_of_2(width)
    _rmsnorm[(rows,)](x, residual, weight, out, x.stride(0), width, eps, add, block, num_warps=8)
    return out


def rmsnorm(input, weight, eps=1e-6, out=None, enable_pdl=None):
    return _normalize(
        input, None, weight, eps, input.new_empty(input.shape) if out is None else out
    )


def fused_add_rmsnorm(input, residual, weight, eps=1e-6, enable_pdl=None):
    _normalize(input, residual, weight, eps, input)


@triton.jit
def _silu_and_mul(x, out, width, N: tl.constexpr):
    row, columns = tl.program_id(0).to(tl.int64), tl.program_id(1) * N + tl.arange(0, N)
    inside = columns < width
    gate = tl.load(x + row * 2 * width + columns, inside).to(tl.float32)
    up = tl.load(x + (row * 2 + 1) * width + columns, inside).to(tl.float32)
    tl.store(out + row * width + columns, gate * tl.sigmoid(gate) * up, inside)


def silu_and_mul(input, out):
    assert input.is_contiguous()
    rows, width = out.view(-1, out.shape[-1]).shape
    _silu_and_mul[(rows, triton.cdiv(width, 1024))](input, out, width, 1024)
    return out


@triton.jit
def _rotate(positions, states, stride, table, HALF: tl.constexpr, HEADS: tl.constexpr):
    row, columns = tl.program_id(0).to(tl.int64), tl.arange(0, HALF)[None, :]
    angles = table + tl.load(positions + row) * 2 * HALF + columns
    cos, sin = tl.load(angles).to(tl.float32), tl.load(angles + HALF).to(tl.float32)
    places = states + row * stride + tl.arange(0, HEADS)[:, None] * 2 * HALF + columns
    left, right = tl.load(places).to(tl.float32), tl.load(places + HALF).to(tl.float32)
    tl.store(places, left * cos - right * sin)
    tl.store(places + HALF, right * cos + left * sin)


def rotary_embedding(positions, query, key, head_size, table, is_neox):
    assert is_neox
    for states in [query] if key is None else [query, key]:
        rows = states.view(positions.numel(), -1)
        heads = rows.shape[1] // head_size
        _rotate[(len(rows),)](positions, rows, rows.stride(0), table, head_size // 2, heads)

"""Least squares."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from qrjit._problem import Addresses, Layout, Operation, Problem, gelsy_rcond
from qrjit._torch.arguments import (
    check_companion,
    check_input,
    check_integers,
    check_outputs,
    copy_outputs,
    for_products,
    widened,
)
from qrjit._torch.autograd import attach
from qrjit._torch.launch import (
    are_plain,
    column_major_strides,
    execute,
    new_matrices,
    plan_and_stream,
    readable,
)
from qrjit._torch.lstsq_derivatives import GELSY, TALL, WIDE
from qrjit._torch.registry import define

_NAMES = ("solution", "residuals", "rank", "singular_values")
_PARTS = {torch.complex64: torch.float32, torch.complex128: torch.float64}  # Dynamo lacks dtype.to_real.
_Result = torch.return_types.linalg_lstsq  # type: ignore[attr-defined]


def lstsq(
    a: Tensor, b: Tensor, rcond: float | None, driver: str | None, status: Tensor | None, out: Any
) -> Any:
    rcond = gelsy_rcond(driver, rcond, status)
    check_input(a)
    check_companion("B", b, a)
    if out is not None:
        check_outputs(_NAMES, out, a, b)
    if rcond is None:
        results, found = _gels_results(_checked_gels if are_plain(a, b) else torch.ops.qrjit.lstsq, a, b)
        if status is not None:
            _check_status(status, found)
            status.copy_(found)
    else:
        if out is not None:
            check_integers("rank", out[2])
        x, rank = _solution(_gelsy if are_plain(a, b) else torch.ops.qrjit.gelsy, a, b, rcond)
        results = (x, _nothing(x), rank, _nothing(x))
    if out is not None:
        copy_outputs(_NAMES, out, results)
    return _Result(results if out is None else tuple(out))


def run_lstsq(a: Tensor, b: Tensor) -> tuple[tuple[Tensor, ...], Tensor]:
    """Below the dispatcher."""
    check_input(a)
    check_companion("B", b, a)
    return _gels_results(_checked_gels, a, b)


def _gels_results(solve: Callable[..., Any], a: Tensor, b: Tensor) -> tuple[tuple[Tensor, ...], Tensor]:
    """PyTorch's four, and the status."""
    x, residuals, status = _solution(solve, a, b)
    residuals = _in_type(residuals, _real_type(b)) if a.shape[-2] > a.shape[-1] else _nothing(x)
    return (x, residuals, x.new_empty(0, dtype=torch.int64), _nothing(x)), status


def _solution(solve: Callable[..., Any], a: Tensor, b: Tensor, *options: float) -> tuple[Tensor, ...]:
    """X for a B of any of PyTorch's forms, and then whatever else `solve` returns."""
    vectors = b.dim() == 1 or (b.dim() == a.dim() - 1 and b.shape == a.shape[:-1])
    x, *others = solve(*_broadcast(widened(a), widened(b.unsqueeze(-1) if vectors else b)), *options)
    return _in_type(x.squeeze(-1) if vectors else x, b.dtype), *others


def _in_type(a: Tensor, dtype: torch.dtype) -> Tensor:
    return a if a.dtype == dtype else a.to(dtype)


def _real_type(a: Tensor) -> torch.dtype:
    return _PARTS.get(a.dtype, a.dtype)


def _nothing(like: Tensor) -> Tensor:
    return like.new_empty(0, dtype=_real_type(like))


def _broadcast(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    if b.dim() not in (2, a.dim()) or b.shape[-2] != a.shape[-2]:
        raise _mismatch(a, b)
    if a.shape[:-2] != b.shape[:-2]:
        sizes = list(zip(a.shape[:-2], b.shape[:-2] or a.shape[:-2], strict=True))
        if any(own != other and own != 1 and other != 1 for own, other in sizes):
            raise _mismatch(a, b)
        batch = [other if own == 1 else own for own, other in sizes]
        a, b = a.expand(*batch, -1, -1), b.expand(*batch, -1, -1)
    return a, b


def _mismatch(a: Tensor, b: Tensor) -> ValueError:
    return ValueError(f"B's shape {tuple(b.shape)} does not suit an A of shape {tuple(a.shape)}")


def _check(a: Tensor, b: Tensor) -> None:
    check_input(a)
    check_companion("B", b, a)
    if b.shape[:-1] != a.shape[:-1]:
        raise _mismatch(a, b)


def _check_status(status: Tensor, found: Tensor) -> None:
    if not isinstance(status, Tensor) or status.dtype != torch.int32:
        raise TypeError("status must be a tensor of type torch.int32")
    if status.shape != found.shape or status.device != found.device:
        raise ValueError(
            f"status must have the batch's shape, {tuple(found.shape)}, and be on {found.device}"
        )


@functools.lru_cache(maxsize=4096)
def _describe(
    shape: tuple[int, ...], dtype: torch.dtype, layout: Layout, k: int, operand: Layout, pivoting: bool
) -> tuple[Problem, tuple[int, ...], tuple[int, ...]]:
    """The problem, and X's shape and strides. Working them out takes as long as a small system's kernel."""
    options = {"operation": Operation.LEAST_SQUARES, "k": k, "operand": operand, "pivoting": pivoting}
    x_shape = (*shape[:-2], shape[-1], k)
    scalar = str(dtype).removeprefix("torch.")
    return Problem.of(shape, scalar, layout, **options), x_shape, column_major_strides(x_shape)


def _launch(a: Tensor, b: Tensor, rcond: float | None) -> tuple[Tensor, Tensor | None, Tensor]:
    """X in the type that it is computed in, the residuals if the plan has them, and the status or rank."""
    (a, layout), (b, operand) = readable(widened(a)), readable(widened(b))
    problem, shape, strides = _describe(a.shape, a.dtype, layout, b.shape[-1], operand, rcond is not None)
    x, status = b.new_empty_strided(shape, strides), a.new_empty(shape[:-2], dtype=torch.int32)
    if problem.batch == 0:
        return x, None, status
    plan, stream = plan_and_stream(a, problem)
    residuals = b.new_empty((*shape[:-2], shape[-1]), dtype=_real_type(b)) if plan.has_residuals else None
    addresses = Addresses(
        a.data_ptr(),
        x.data_ptr(),
        operand=b.data_ptr(),
        status=status.data_ptr(),
        residuals=0 if residuals is None else residuals.data_ptr(),
    )
    execute(a, plan, stream, addresses, -1.0 if rcond is None else rcond)
    return x, residuals, status


def _zero_residuals(b: Tensor) -> Tensor:
    return b.new_zeros((*b.shape[:-2], b.shape[-1]), dtype=_real_type(b))


def _gels(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """X, each right-hand side's squared residual, and the status."""
    _check(a, b)
    return _checked_gels(a, b)


def _checked_gels(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    x, residuals, status = _launch(a, b, None)
    if residuals is None:
        residuals = _squared_residuals(a, x, b) if a.shape[-2] > a.shape[-1] else _zero_residuals(b)
    return _in_type(x, b.dtype), _in_type(residuals, _real_type(b)), status


def _squared_residuals(a: Tensor, x: Tensor, b: Tensor) -> Tensor:
    with torch.autocast(a.device.type, enabled=False):
        errors = for_products(a) @ for_products(x) - b
    # Below a dispatch mode PyTorch ignores a lazy conj().
    return (errors.abs() if errors.is_complex() else errors).square().sum(-2).contiguous()


def _gelsy(a: Tensor, b: Tensor, rcond: float) -> tuple[Tensor, Tensor]:
    _check(a, b)
    x, _, rank = _launch(a, b, rcond)
    return x.to(b.dtype), rank.long()


def _fake_gels(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    _check(a, b)
    *batch, _, n = a.shape
    x = new_matrices(b, (*batch, n, b.shape[-1]))
    return x, _zero_residuals(b), a.new_empty(batch, dtype=torch.int32)


def _fake_gelsy(a: Tensor, b: Tensor, _rcond: float) -> tuple[Tensor, Tensor]:
    x, _, rank = _fake_gels(a, b)
    return x, rank.long()


def _differentiate_gels(outputs: tuple[Tensor, Tensor, Tensor], a: Tensor, b: Tensor) -> tuple[Tensor, ...]:
    x, residuals, status = outputs
    if a.shape[-2] < a.shape[-1]:
        return *attach(WIDE, [a, b], [x], saved=[a, x]), residuals, status
    return *attach(TALL, [a, b], [x, residuals], saved=[a, b, x]), status


def _differentiate_gelsy(
    outputs: tuple[Tensor, Tensor], a: Tensor, b: Tensor, _rcond: float
) -> tuple[Tensor, ...]:
    x, rank = outputs
    return *attach(GELSY, [a, b], [x], saved=[a, b, x, rank]), rank


define("lstsq(Tensor a, Tensor b) -> (Tensor, Tensor, Tensor)", _gels, _fake_gels, _differentiate_gels)
define(
    "gelsy(Tensor a, Tensor b, float rcond) -> (Tensor, Tensor)", _gelsy, _fake_gelsy, _differentiate_gelsy
)

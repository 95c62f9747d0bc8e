"""Checking inputs, and serving `out=` as PyTorch does."""

import warnings
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from qrjit._problem import check_matrices, transposed, unsupported_dtype

HALVES = (torch.bfloat16, torch.float16)
WIDE_TYPES = (torch.float32, torch.float64, torch.complex64, torch.complex128)
ALL_TYPES = (*WIDE_TYPES, *HALVES)
_INTEGERS = ("P", "rank")
_SIZES = {2: "a pair of", 3: "three", 4: "four"}


def check_tensor(a: Tensor) -> None:
    if not isinstance(a, Tensor):
        raise TypeError(f"this function takes PyTorch tensors, but it was given a {type(a).__name__}")
    if torch.jit.is_tracing() and torch._C._functorch.is_functorch_wrapped_tensor(a):  # type: ignore[attr-defined]
        raise NotImplementedError("torch.jit.trace cannot record qrjit under a transform of torch.func")
    if a.layout != torch.strided or a.is_nested:
        raise TypeError("qrjit needs a dense tensor, but this one is sparse or nested")
    if a.dtype not in ALL_TYPES:
        raise unsupported_dtype(a.dtype)
    if a.device.type not in ("cuda", "cpu", "meta") or (a.is_cuda and torch.version.hip is not None):
        raise ValueError(f"qrjit runs on NVIDIA GPUs, which this tensor's device ({a.device}) is not")


def check_input(a: Tensor) -> None:
    check_tensor(a)
    check_matrices(a.shape)


def computed_type(a: Tensor) -> torch.dtype:
    return torch.float32 if a.dtype in HALVES else a.dtype


def widened(a: Tensor) -> Tensor:
    return a.float() if a.dtype in HALVES else a


def for_products(a: Tensor) -> Tensor:
    """`a` in a type that PyTorch multiplies with at least float32's digits. Integers stay as they are.

    PyTorch's own linear algebra turns TF32 off in its thread, which cannot be done from Python.
    """
    try:
        rounds = torch.get_float32_matmul_precision() != "highest"
    except RuntimeError:  # It has been set for one back end only.
        rounds = True
    if rounds and a.dtype in ALL_TYPES:
        return a.to(torch.promote_types(a.dtype, torch.float64))
    return widened(a)


def check_companion(name: str, tensor: Tensor, a: Tensor) -> None:
    """That a further input can be used with `a`."""
    check_tensor(tensor)
    if computed_type(tensor) != computed_type(a):
        raise TypeError(f"{name} has type {tensor.dtype}, but the first input has {a.dtype}")
    if tensor.device != a.device:
        raise ValueError(f"{name} is on {tensor.device}, but the first input is on {a.device}")


def check_outputs(names: Sequence[str], out: Any, *inputs: Tensor) -> None:
    """`out` holds a tensor for each of up to four names."""
    a = inputs[0]
    if (
        not isinstance(out, (tuple, list))
        or len(out) != len(names)
        or not all(isinstance(t, Tensor) for t in out)
    ):
        several = f"{_SIZES.get(len(names))} tensors, ({', '.join(names)})"
        raise TypeError(f"out must be {'a tensor' if len(names) == 1 else several}")
    for index, (name, target) in enumerate(zip(names, out, strict=True)):
        if target.device != a.device:
            raise ValueError(f"out's {name} is on {target.device}, but the input is on {a.device}")
        is_real = not a.is_complex() or name in ("residuals", "singular_values")
        if name not in _INTEGERS and not (target.is_complex() or (is_real and target.is_floating_point())):
            raise TypeError(f"out's {name} has type {target.dtype}, which cannot hold {a.dtype}")
        for earlier in range(index):
            if out[earlier] is target:
                raise ValueError(f"out's {names[earlier]} and {name} are the same tensor")
    if torch.is_grad_enabled() and any(t.requires_grad for t in (*inputs, *out)):
        raise ValueError("out= does not support autograd, but one of the tensors requires a gradient")


def check_integers(name: str, target: Tensor) -> None:
    if target.dtype not in (torch.int32, torch.int64):
        raise TypeError(f"out's {name} has type {target.dtype}, but must have torch.int64 or torch.int32")


def grow_matrices(target: Tensor, shape: Sequence[int], dtype: torch.dtype) -> None:
    """Makes an empty `target` of the result's type column-major."""
    if target.numel() == 0 and target.shape != shape and target.dtype == dtype and len(shape) >= 2:
        target.resize_(transposed(shape)).transpose_(-2, -1)


def copy_outputs(names: Sequence[str], out: Sequence[Tensor], results: Sequence[Tensor]) -> None:
    for name, target, result in zip(names, out, results, strict=True):
        if name not in ("tau", "residuals", *_INTEGERS):
            grow_matrices(target, result.shape, result.dtype)
        if target.shape != result.shape:
            if target.numel() != 0:
                warnings.warn(
                    f"out's {name} is resized from {tuple(target.shape)} to {tuple(result.shape)}",
                    stacklevel=4,
                )
            target.resize_(result.shape)
        target.copy_(result)

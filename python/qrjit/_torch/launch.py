"""Running plans on tensors' memory, with PyTorch's streams and allocator."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from qrjit import _native
from qrjit._plans import HOST, plans
from qrjit._problem import SCALARS, Addresses, Layout, Problem, find_layout, transposed

_SCALARS = {getattr(torch, name): name for name in SCALARS}


def _private(path: str, fallback: Callable[..., Any]) -> Callable[..., Any]:
    """One of PyTorch's own fast functions, or a slower stand-in if this version has none."""
    try:
        function: Any = functools.reduce(getattr, path.split("."), torch._C)
    except AttributeError:
        return fallback
    return function if callable(function) else fallback


def _allocator(device_type: str) -> Callable[..., Tensor]:
    return _private(
        f"_dynamo.guards._empty_strided_{device_type}",
        lambda shape, strides, dtype: torch.empty_strided(shape, strides, dtype=dtype, device=device_type),
    )


ALLOCATORS = {device_type: _allocator(device_type) for device_type in ("cpu", "cuda")}
_current_stream = _private(
    "_cuda_getCurrentRawStream", lambda gpu: torch.cuda.current_stream(gpu).cuda_stream
)


def warm_calls(result_type: Callable[..., Any]) -> _native.TorchCalls:
    """A store of recipes for one function."""
    intercepted = ("_len_torch_dispatch_stack", "_are_functorch_transforms_active", "_is_tracing")
    calls = _native.TorchCalls(
        torch,
        result_type,
        [_private(name, lambda: True) for name in intercepted],
        functools.partial(torch._C._dispatch_tls_is_dispatch_key_included, torch._C.DispatchKey.PreDispatch),
        _private("_cuda_getDevice", torch.cuda.current_device),
        _private("_cuda_isCurrentStreamCapturing", torch.cuda.is_current_stream_capturing),
    )
    plans.on_retire.append(calls.forget)
    return calls


def remember(calls: _native.TorchCalls, a: Tensor, plan: _native.Plan, outputs: Sequence[Tensor]) -> None:
    first, second = ((tuple(t.shape), t.stride(), t.dtype) for t in outputs)
    workspace = ((plan.workspace_bytes,), (1,), torch.uint8)
    among_several_gpus = a.is_cuda and torch.cuda.device_count() > 1
    calls.remember(a, plan, ALLOCATORS[a.device.type], first, second, workspace, among_several_gpus)


_is_plain = warm_calls(tuple).is_plain


def are_plain(*tensors: Tensor) -> bool:
    """Whether the library may work on these tensors' memory behind PyTorch's back."""
    if is_dynamo_compiling():
        return False
    return all(_is_plain(t) and not t.is_meta and torch._C._has_storage(t) and t.data_ptr() for t in tensors)


def column_major_strides(shape: Sequence[int]) -> tuple[int, ...]:
    if len(shape) < 2:
        return (1,)
    strides = [1]
    for size in reversed(transposed(shape)[1:]):
        strides.append(strides[-1] * torch.sym_max(size, 1))
    return transposed(strides[::-1])


def new_matrices(like: Tensor, shape: Sequence[int]) -> Tensor:
    """An output, laid out as PyTorch's own linear algebra does."""
    return like.new_empty_strided(shape, column_major_strides(shape))


_find_layout = functools.lru_cache(maxsize=4096)(find_layout)


def readable(a: Tensor) -> tuple[Tensor, Layout]:
    """`a`, or a copy if the library cannot read it where it lies. Keep it until its work is enqueued."""
    layout = _find_layout(a.shape, a.stride()) if a.numel() != 0 else None
    return (a.contiguous(), Layout.contiguous(a.shape)) if layout is None else (a, layout)


def problem_of(like: Tensor, layout: Layout, **options: Any) -> Problem:
    return Problem.of(like.shape, _SCALARS[like.dtype], layout, **options)


def launch(like: Tensor, problem: Problem, addresses: Addresses, rcond: float = -1.0) -> _native.Plan:
    plan, stream = plan_and_stream(like, problem)
    execute(like, plan, stream, addresses, rcond)
    return plan


def plan_and_stream(like: Tensor, problem: Problem) -> tuple[_native.Plan, int]:
    ordinal, stream, capturing = _place(like)
    return plans.get(ordinal, problem, capturing=capturing), stream


def execute(like: Tensor, plan: _native.Plan, stream: int, addresses: Addresses, rcond: float) -> None:
    workspace = like.new_empty(plan.workspace_bytes, dtype=torch.uint8)
    plan.execute(addresses, workspace.data_ptr(), stream, rcond)


def launch_list(like: Tensor, problems: tuple[Problem, ...], items: Sequence[Addresses]) -> None:
    ordinal, stream, capturing = _place(like)
    plan = plans.get_list(ordinal, problems, capturing=capturing)
    workspace = like.new_empty(plan.workspace_bytes, dtype=torch.uint8)
    plan.execute(items, workspace.data_ptr(), stream)


def _place(like: Tensor) -> tuple[int, int, bool]:
    """The tensor's device, its current stream, and whether a graph is capturing that."""
    if not like.is_cuda:
        return HOST, 0, False
    gpu = like.get_device()
    stream = _current_stream(gpu)
    if stream == 0:  # The default stream cannot be captured.
        return gpu, stream, False
    with torch.cuda.device(gpu):
        return gpu, stream, torch.cuda.is_current_stream_capturing()

"""Kernels that stand in for PyTorch's in its dispatcher, and pass on to them what qrjit does not cover.

They lie below autograd, the transforms, the compilers and tensor subclasses, all of which go on seeing
PyTorch's operators. A call that is in error is passed on too, so that PyTorch raises its own exception.
"""

import collections
import contextlib
import functools
import threading
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from qrjit._native import Error
from qrjit._plans import simulator_selected
from qrjit._torch import detours
from qrjit._torch.arguments import ALL_TYPES, HALVES, WIDE_TYPES, widened
from qrjit._torch.autograd import below_autograd
from qrjit._torch.geqrf_op import new_outputs, run_geqrf
from qrjit._torch.lstsq_op import run_lstsq
from qrjit._torch.qr_op import run_qr
from qrjit._torch.reflector_ops import differentiate_orgqr, differentiate_ormqr, run_orgqr, run_ormqr

Outcome = tuple[str, str | None]
"""A function, and why a call of it was passed on; None if it was taken."""

_CAN_REPLACE = hasattr(torch.library, "get_kernel")  # From PyTorch 2.9 on.
_OLDEST_MAJOR_CAPABILITY = 8
_aten = torch.ops.aten
_counts: collections.Counter[Outcome] = collections.Counter()
_counts_lock = threading.Lock()
_libraries: list[torch.library.Library] = []
# A thread may be waiting for the GIL inside a kernel as it is uninstalled, so the last ones are kept.
_installed_lately: collections.deque[object] = collections.deque(maxlen=4096)


class _Uncovered(Exception):
    pass


class _Thread(threading.local):
    is_passing_on = False  # Some of PyTorch's kernels call their own out= form, which is no new call.


_thread = _Thread()


@functools.cache
def _is_recent(gpu: int) -> bool:
    return torch.version.hip is None and torch.cuda.get_device_capability(gpu)[0] >= _OLDEST_MAJOR_CAPABILITY


def _obstacle(dtypes: Sequence[torch.dtype], a: Tensor, *others: Tensor) -> str | None:
    if a.is_cuda:
        if not _is_recent(a.get_device()):
            return "the GPU is not one of NVIDIA's from sm_80 on"
    elif not simulator_selected():
        return "the tensor is not on a GPU"
    for tensor in (a, *others):
        if tensor.dtype not in dtypes:
            return f"the elements are of type {tensor.dtype}"
    return None


def _require(dtypes: Sequence[torch.dtype], *tensors: Tensor) -> None:
    obstacle = _obstacle(dtypes, *tensors)
    if obstacle is not None:
        raise _Uncovered(obstacle)


# These have the operators' own parameters, as the dispatcher leaves out an argument that has its default.
def _qr(a: Tensor, mode: str = "reduced") -> Sequence[Tensor]:
    _require(ALL_TYPES, a)
    factors = run_qr([a], mode, False)
    return [factor.to(a.dtype) for factor in factors] if a.dtype in HALVES else factors


def _geqrf(a: Tensor) -> Sequence[Tensor]:
    _require(ALL_TYPES, a)
    return run_geqrf(a)


def _householder_product(h: Tensor, tau: Tensor) -> Sequence[Tensor]:
    _require(WIDE_TYPES, h, tau)
    return [run_orgqr(h, tau)]


def _ormqr(h: Tensor, tau: Tensor, c: Tensor, left: bool = True, transpose: bool = False) -> Sequence[Tensor]:
    _require(WIDE_TYPES, h, tau, c)
    if h.dim() < 2 or tau.shape[-1:] != (min(h.shape[-2:]),):
        raise _Uncovered("tau does not have an entry for each of H's reflectors")
    return [run_ormqr(h, tau, c, left, transpose)]


def _lstsq(a: Tensor, b: Tensor, _rcond: float | None = None, driver: str | None = None) -> Sequence[Tensor]:
    _require(WIDE_TYPES, a, b)
    if driver is None:
        driver = "gels" if a.is_cuda else "gelsy"
    if driver != "gels":
        raise _Uncovered(f"the driver is {driver}")
    if a.dim() < 2 or (b.dim() != a.dim() and b.shape != a.shape[:-1]):
        raise _Uncovered("the dimensions of A and B do not suit")
    if a.numel() == 0 or b.numel() == 0:
        raise _Uncovered("the system is empty")
    if a.shape[-2] < a.shape[-1]:
        raise _Uncovered("the system is wide")
    results, status = run_lstsq(a, b)
    if status.any():  # It waits for the GPU, as PyTorch's own check does.
        raise _Uncovered("a matrix is singular")
    return results


def _fill(targets: Sequence[Tensor], results: Sequence[Tensor]) -> Sequence[Tensor]:
    pairs = list(zip(targets, results, strict=True))
    if any((target.dtype, target.device) != (result.dtype, result.device) for target, result in pairs):
        raise _Uncovered("out= has another type or device than the result")
    for target, result in pairs:
        if target.numel() == 0 and target.shape != result.shape:
            target.resize_(result.numel()).as_strided_(result.shape, result.stride())
        _aten.alias_copy.out(result, out=target)  # It warns of a resize in PyTorch's words.
    return targets


def _backend_kernel(name: str, compute: Callable[..., Sequence[Tensor]], operator: Any, theirs: Any) -> Any:
    out_names = [argument.name for argument in operator._schema.arguments if argument.is_out]

    def kernel(keys: Any, *arguments: Any, **keywords: Any) -> Any:
        if _thread.is_passing_on:
            return theirs(keys, *arguments, **keywords)
        reason = None
        try:
            options = {key: value for key, value in keywords.items() if key not in out_names}
            results = compute(*arguments, **options)
            if out_names:
                results = _fill([keywords[key] for key in out_names], results)
        except (_Uncovered, TypeError, ValueError, Error) as error:
            reason = str(error)
        with _counts_lock:
            _counts[name, reason] += 1
        if reason is None:
            return results[0] if len(results) == 1 else results
        _thread.is_passing_on = True
        try:
            return theirs(keys, *arguments, **keywords)
        finally:
            _thread.is_passing_on = False

    return kernel


def _differentiate_qr(theirs: Any, keys: Any, a: Tensor, mode: str = "reduced") -> Any:
    """PyTorch's derivative needs a triangular solve, which it lacks in 16 bits."""
    if a.dtype in HALVES and _obstacle(HALVES, a) is None:
        return [factor.to(a.dtype) for factor in _aten.linalg_qr.default(a.float(), mode)]
    return theirs(keys, a, mode)


def _keeps_their_derivative(*tensors: Tensor) -> bool:
    """Theirs takes several launches for each reflector. Ours reads shapes, which hinders torch.jit.trace."""
    return _obstacle(WIDE_TYPES, *tensors) is not None or torch.jit.is_tracing()  # type: ignore[attr-defined]


def _differentiate_householder_product(theirs: Any, keys: Any, h: Tensor, tau: Tensor) -> Any:
    if _keeps_their_derivative(h, tau):
        return theirs(keys, h, tau)
    return differentiate_orgqr(below_autograd(_aten.linalg_householder_product.default, keys, h, tau), h, tau)


def _differentiate_ormqr(
    theirs: Any, keys: Any, h: Tensor, tau: Tensor, c: Tensor, left: bool = True, transpose: bool = False
) -> Any:
    arguments = (h, tau, c, left, transpose)
    if _keeps_their_derivative(h, tau, c):
        return theirs(keys, *arguments)
    return differentiate_ormqr(below_autograd(_aten.ormqr.default, keys, *arguments), *arguments)


_FUNCTIONS: dict[str, tuple[Callable[..., Sequence[Tensor]], list[Any]]] = {
    "linalg.qr": (_qr, [_aten.linalg_qr.default, _aten.linalg_qr.out]),
    "geqrf": (_geqrf, [_aten.geqrf.default, _aten.geqrf.a]),
    "linalg.householder_product": (
        _householder_product,
        [_aten.linalg_householder_product.default, _aten.linalg_householder_product.out],
    ),
    "ormqr": (_ormqr, [_aten.ormqr.default, _aten.ormqr.out]),
    "linalg.lstsq": (_lstsq, [_aten.linalg_lstsq.out]),  # The other form calls this one.
}
_DERIVATIVES: dict[Any, Callable[..., Any]] = {
    _aten.linalg_qr.default: _differentiate_qr,
    _aten.linalg_householder_product.default: _differentiate_householder_product,
    _aten.ormqr.default: _differentiate_ormqr,
}


def install() -> None:
    library = torch.library.Library("aten", "IMPL")

    def override(operator: Any, key: str, kernel_over: Callable[[Any], Any]) -> None:
        operator._dispatch_cache.clear()  # Where the compiler found the kernels, if it has traced before.
        if not _CAN_REPLACE:
            detours.override(operator, key, kernel_over)
            return
        kernel = kernel_over(torch.library.get_kernel(operator, key).call_boxed)
        library.impl(operator, kernel, key, with_keyset=True, allow_override=True)
        _installed_lately.append(torch.library.get_kernel(operator, key))

    with contextlib.ExitStack() as stack:
        # PyTorch warns only once, and each change of the filters makes all other warnings show again.
        if _CAN_REPLACE and not _installed_lately:
            stack.enter_context(warnings.catch_warnings())
            warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
        for backend in ("CPU", "CUDA") if torch.backends.cuda.is_built() else ("CPU",):
            for name, (compute, operators) in _FUNCTIONS.items():
                for operator in operators:
                    override(operator, backend, functools.partial(_backend_kernel, name, compute, operator))
            for operator, differentiate in _DERIVATIVES.items():
                override(operator, f"Autograd{backend}", functools.partial(functools.partial, differentiate))
        # PyTorch has none, so its compiler would find the shapes by factoring zeros, and only fixed ones.
        if _CAN_REPLACE:
            library.impl(_aten.geqrf.default, _geqrf_shapes, "Meta", allow_override=True)
        else:
            detours.register_once(_aten.geqrf.default, _geqrf_shapes, "Meta")
    _libraries.append(library)


def _geqrf_shapes(a: Tensor) -> tuple[Tensor, Tensor]:
    torch._check(a.dim() >= 2, lambda: "torch.geqrf: input must have at least 2 dimensions.")
    return new_outputs(widened(a))


def uninstall() -> None:
    _libraries.pop()._destroy()
    detours.clear()


def counts() -> collections.Counter[Outcome]:
    with _counts_lock:
        return _counts.copy()

"""Batched Householder QR on NVIDIA GPUs, for PyTorch, JAX, CuPy and other DLPack arrays."""

import contextlib
import functools
import sys
from collections.abc import Iterable
from types import ModuleType
from typing import TYPE_CHECKING, Any, Literal, TypeVar

try:
    from qrjit import _native
except ImportError as error:
    raise ImportError(
        f"qrjit's compiled library cannot be loaded: {error}. It needs zlib and zstd (`apt install zlib1g "
        "libzstd1`), and a glibc and libstdc++ as new as those it was built with. On an older system, "
        "install qrjit from source with pip."
    ) from error

from qrjit import _arrays, distributed
from qrjit._keywords import also_named
from qrjit._native import Error
from qrjit._problem import check_qr_options
from qrjit._tuning import Candidate, PlanInfo, SweepResult, pin, plan, set_range, sweep, warm

if TYPE_CHECKING:
    from qrjit._jax.patch import Patch as JaxPatch
    from qrjit._torch.patch import Patch

__all__ = [
    "Candidate",
    "Error",
    "PlanInfo",
    "SweepResult",
    "distributed",
    "geqp3",
    "geqrf",
    "householder_product",
    "lstsq",
    "ormqr",
    "patch_jax",
    "patch_torch",
    "pin",
    "plan",
    "qr",
    "qr_list",
    "set_range",
    "sweep",
    "warm",
]
__version__: str = _native.version

_Array = TypeVar("_Array")
_Mode = Literal["reduced", "complete", "r"]

# Tells a tensor without importing PyTorch. Code that torch.compile traces must not look in `sys.modules`: the
# tracer walks all of it, and fails if that loads a lazy module, as it does once CuPy is imported.
_TENSOR_MARK = "__torch_dispatch__"


def geqrf(
    a: _Array | None = None, *, out: tuple[_Array, _Array] | None = None, input: _Array | None = None
) -> tuple[_Array, _Array]:
    """Factor each matrix of `a`, of shape (..., m, n), as `torch.geqrf` and LAPACK do.

    Returns `(H, tau)`, arrays of the same library on the same device. R is the upper triangle of H and
    the Householder vectors are below it; `tau` has shape (..., min(m, n)). They are written to `out` if
    it is given. The first call on a shape loads or compiles its kernels. Elements of 16 bits give float32.
    """
    if input is not None:  # PyTorch's keyword. `also_named` would add to a warm call's time.
        if a is not None:
            raise TypeError("geqrf() got both 'a' and 'input', which name one argument")
        a = input
    if not hasattr(type(a), _TENSOR_MARK):
        return _arrays.geqrf(a, out)
    import torch

    if out is None and not torch.compiler.is_dynamo_compiling():
        backend = _cached_torch_backend()
        result: tuple[_Array, _Array] = backend.repeat_geqrf(a) or backend.geqrf(a, None)
    else:
        result = _torch_backend().geqrf(a, out)
    return result


def geqp3(a: _Array, *, out: tuple[_Array, _Array, _Array] | None = None) -> tuple[_Array, _Array, _Array]:
    """`geqrf` with column pivoting, as in LAPACK. Returns `(H, tau, P)`, where H and tau factor `a[:, P]`.

    P has shape (..., n) and counts from 0. R's diagonal falls in size.
    """
    result: tuple[_Array, _Array, _Array] = _backend(a).geqp3(a, out)
    return result


def qr(
    A: _Array,
    mode: _Mode = "reduced",
    positive: bool = False,
    *,
    pivoting: bool = False,
    out: tuple[_Array, ...] | None = None,
) -> Any:
    """Return `(Q, R)` of each matrix of an array of shape (..., m, n), as `torch.linalg.qr` does.

    With `positive`, no entry of R's diagonal is negative. With `pivoting` it returns `(Q, R, P)` as SciPy
    does, so that `A[:, P] = Q R`. It is differentiable where PyTorch's is.
    """
    if pivoting is False:
        return _backend(A).qr(A, mode, positive, out)
    check_qr_options(mode, positive, pivoting)
    return _backend(A).pivoted_qr(A, mode, positive, out)


def qr_list(tensors: Iterable[_Array], mode: _Mode = "reduced", positive: bool = False) -> list[Any]:
    """Return `qr` of each array. Tensors of equal shape share their launches, and others run side by side."""
    items = tensors if hasattr(tensors, "shape") else list(tensors)
    results: list[Any] = _backend(items[0] if isinstance(items, list) and items else items).qr_list(
        items, mode, positive
    )
    return results


@also_named(input="A")
def householder_product(A: _Array, tau: _Array, *, out: _Array | None = None) -> _Array:
    """Form the first columns of the Q of `geqrf`'s result, as `torch.linalg.householder_product` does."""
    q: _Array = _backend(A).householder_product(A, tau, out)
    return q


@also_named(input2="tau", input3="other")
def ormqr(
    input: _Array,
    tau: _Array,
    other: _Array,
    left: bool = True,
    transpose: bool = False,
    *,
    out: _Array | None = None,
) -> _Array:
    """Multiply `other` by the Q of `geqrf`'s result, or its conjugate transpose, as `torch.ormqr` does."""
    product: _Array = _backend(input).ormqr(input, tau, other, left, transpose, out)
    return product


@also_named(input="A", b="B")
def lstsq(
    A: _Array,
    B: _Array,
    rcond: float | None = None,
    *,
    driver: Literal["gels", "gelsy"] | None = None,
    status: _Array | None = None,
    out: tuple[_Array, _Array, _Array, _Array] | None = None,
) -> Any:
    """Find the X of least norm that minimises each column of A X - B, as `torch.linalg.lstsq` does.

    The default driver, "gels", needs full rank and ignores `rcond`. `status`, an int32 array of the batch's
    shape, receives for each matrix 0, or i if R's i-th diagonal entry is its first zero; that matrix's
    solution is then not finite.

    "gelsy" takes any A and returns its rank: the order of the largest leading triangle of the pivoted R whose
    estimated condition number is at most 1 / `rcond`. By default `rcond` is eps max(m, n).
    """
    return _backend(A).lstsq(A, B, rcond, driver, status, out)


def patch_torch() -> "Patch":
    """Run PyTorch's qr, geqrf, householder_product, ormqr and lstsq on qrjit, for the calls that it covers.

    It lasts until the result's `undo()` is called, or until the end of a `with` block on it. The result's
    `report()` counts the calls that were taken, and says why any others were passed on.
    """
    from qrjit._torch.patch import Patch

    return Patch()


def patch_jax() -> "JaxPatch":
    """Run JAX's QR, `householder_product` and `ormqr` on qrjit, for the arrays that it covers.

    It lasts until the result's `undo()` is called, or until the end of a `with` block on it. Both ends clear
    JAX's caches, so that functions compile again.
    """
    from qrjit import _jax

    return _jax.new_patch()


def _backend(array: object) -> ModuleType:
    return _torch_backend() if hasattr(type(array), _TENSOR_MARK) else _arrays


def _torch_backend() -> ModuleType:
    """Importing it late keeps PyTorch optional. torch.compile carries out the import as it traces."""
    import qrjit._torch as backend

    return backend


_cached_torch_backend = functools.cache(_torch_backend)

if sys.modules.get("torch") is not None:
    with contextlib.suppress(Error):  # With too old a PyTorch, only its tensors are refused.
        _torch_backend()  # A saved program may name our operator before any call.

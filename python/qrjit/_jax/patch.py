"""Lowering JAX's own QR primitives to qrjit.

Below every name that code may have bound, and below every transformation, each QR is one of four primitives.
Only their lowering changes, so JAX's checks, batching and derivatives stay as they are.
"""

import functools
import threading
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax._src.core import min_dim
from jax._src.lax import linalg
from jax.interpreters import ad, mlir
from jax.interpreters import partial_eval as pe

from qrjit._call import Call
from qrjit._jax.derivatives import padded
from qrjit._jax.lowering import PLATFORMS, local_gpus
from qrjit._jax.primitives import bind
from qrjit._plans import simulator_selected
from qrjit._problem import Operation

_OLDEST_CAPABILITY = 8.0


def _r_of_qr(a: jax.Array, *, full_matrices: bool) -> list[jax.Array]:
    return [linalg.qr(a, full_matrices=full_matrices)[1]]


def _r_alone(a: jax.Array, *, full_matrices: bool) -> list[jax.Array]:
    (r,) = bind(Call(Operation.QR, "r"), a)
    return [padded(r, -2, a.shape[-2]) if full_matrices else r]


# JAX has no primitive for R alone: it forms Q by a second call, which XLA drops if nothing uses it. qrjit's
# qr is one call, so this takes the place of a QR whose Q is found to be dead.
_r_of_qr_p = linalg.linalg_primitive(
    lambda dtype, **_: [dtype],
    [{np.floating, np.complexfloating}],
    (2,),
    lambda shape, *, full_matrices: [(shape[0] if full_matrices else min_dim(*shape), shape[1])],
    "qrjit_r_of_qr",
    multiple_results=True,
)
mlir.register_lowering(_r_of_qr_p, mlir.lower_fun(_r_of_qr))
ad.primitive_jvps[_r_of_qr_p] = lambda primals, tangents, **options: jax.jvp(
    functools.partial(_r_of_qr, **options), [*primals], [*tangents]
)


def _drop_dead_q(used: list[bool], eqn: Any) -> tuple[list[bool], Any]:
    if list(used) == [False, True] and _has_our_type(eqn.invars[0].aval):
        options = {"full_matrices": eqn.params["full_matrices"]}
        eqn = eqn.replace(primitive=_r_of_qr_p, outvars=eqn.outvars[1:], params=options)
    return [any(used)], eqn if any(used) else None


def _qr(a: jax.Array, *, full_matrices: bool, **_: Any) -> list[jax.Array]:
    return bind(Call(Operation.QR, "complete" if full_matrices else "reduced"), a)


_STAND_INS: dict[Any, Callable[..., list[jax.Array]]] = {
    linalg.qr_p: _qr,
    _r_of_qr_p: _r_alone,
    linalg.geqrf_p: functools.partial(bind, Call(Operation.GEQRF)),
    linalg.householder_product_p: functools.partial(bind, Call(Operation.ORGQR)),
    linalg.ormqr_p: lambda *operands, **options: bind(Call(Operation.ORMQR, **options), *operands),
}


def _has_our_type(aval: Any) -> bool:
    return aval.dtype in (np.float32, np.float64, np.complex64, np.complex128)


def _is_covered(platform: str, ctx: Any) -> bool:
    """An exported program must run where qrjit is not installed."""
    if not _has_our_type(ctx.avals_in[0]) or ctx.module_context.lowering_parameters.for_export:
        return False
    batch_rank = ctx.avals_in[0].ndim - 2
    if len({aval.shape[:batch_rank] for aval in ctx.avals_in}) > 1:
        return False
    if platform == "cpu":
        return simulator_selected()
    return min((float(gpu.compute_capability) for gpu in local_gpus()), default=0) >= _OLDEST_CAPABILITY


def _lowering(platform: str, primitive: Any, original: Any) -> Any:
    ours = mlir.lower_fun(_STAND_INS[primitive])

    def rule(ctx: Any, *operands: Any, **options: Any) -> Any:
        covered = _is_covered(platform, ctx) and not options.get("pivoting")
        return (ours if covered else original)(ctx, *operands, **options)

    return rule


_lock = threading.Lock()
_active: set["Patch"] = set()
_replaced: dict[tuple[str, Any], Any] = {}  # None where the platform had no rule of its own.


def _install() -> None:
    for platform in PLATFORMS:
        for primitive in _STAND_INS:
            own = _replaced[platform, primitive] = mlir._platform_specific_lowerings[platform].get(primitive)
            original = (own or mlir._lowerings[primitive]).rule
            mlir.register_lowering(primitive, _lowering(platform, primitive, original), platform=platform)
    pe.dce_rules[linalg.qr_p] = _drop_dead_q
    jax.clear_caches()


def _remove() -> None:
    for (platform, primitive), own in _replaced.items():
        if own is None:
            del mlir._platform_specific_lowerings[platform][primitive]
        else:
            mlir._platform_specific_lowerings[platform][primitive] = own
    del pe.dce_rules[linalg.qr_p]
    jax.clear_caches()


class Patch:
    """What `qrjit.patch_jax` returns. Patches nest, and may be undone in any order."""

    def __init__(self) -> None:
        with _lock:
            if not _active:
                _install()
            _active.add(self)

    def undo(self) -> None:
        with _lock:
            if _active == {self}:
                _remove()
            _active.discard(self)

    def __enter__(self) -> "Patch":
        return self

    def __exit__(self, *_: object) -> None:
        self.undo()

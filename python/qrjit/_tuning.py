"""Which plan a shape gets: look at it, pin it, compile it ahead, or search for a better one."""

import dataclasses
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Literal

from qrjit import _native
from qrjit._plans import HOST, plans, simulator_selected
from qrjit._problem import SCALARS, check_matrices

Shape = str | Sequence[int]
Operation = Literal["geqrf", "qr", "householder_product", "ormqr", "lstsq"]
Order = Literal["row", "col"]
Range = Literal["default", "column", "full"]

# As the library spells them. Elements of 16 bits are computed in 32.
_OPERATIONS = {name: name for name in ("geqrf", "qr", "ormqr", "lstsq")} | {"householder_product": "orgqr"}
_TYPES = dict(zip(SCALARS, ("f32", "f64", "c64", "c128"), strict=True)) | {
    "float16": "f32",
    "bfloat16": "f32",
}


@dataclasses.dataclass(frozen=True)
class PlanInfo:
    config: str
    source: Literal["pinned", "tuned", "shipped", "rule"]
    workspace_bytes: int


@dataclasses.dataclass(frozen=True)
class Candidate:
    config: str
    outcome: Literal["timed", "dropped", "wrong"]
    microseconds: float


@dataclasses.dataclass(frozen=True)
class SweepResult:
    shape: str
    default_config: str
    default_microseconds: float
    best_config: str
    best_microseconds: float
    complete: bool
    candidates: tuple[Candidate, ...]


def plan(
    shape: Shape,
    *,
    operation: Operation = "geqrf",
    dtype: object = "float32",
    layout: Order | None = None,
    pivoting: bool = False,
    device: int | None = None,
) -> PlanInfo:
    """Make ready, and describe, the plan of an array without gaps.

    `shape` is the array's own, or text such as "640x512", "4x2048x64" or "4x64 op=qr mode=r". `layout` is the
    input's: by default "row", or "col" for the H of `geqrf`. `pivoting` turns geqrf into `geqp3`, and
    lstsq into its driver "gelsy". `device` is a GPU's ordinal; it defaults to the simulator under
    QRJIT_DEVICE=sim and to GPU 0 otherwise.
    """
    made = _native.requested_plan(_ordinal(device), _request(shape, operation, dtype, layout, pivoting))
    return PlanInfo(made.config, made.source, made.workspace_bytes)


def pin(
    shape: Shape,
    config: str | None,
    *,
    operation: Operation | None = None,
    dtype: object = "float32",
    layout: Order | None = None,
    pivoting: bool = False,
    device: int | None = None,
) -> None:
    """Use `config` for this shape, operation and type from now on, whatever tuning says; None undoes that.

    With no `operation` it is for `geqrf` and `qr`, and with no `layout` for both. It holds on every GPU. It
    is first tried on `device`, so a bad one changes nothing.
    """
    requests = _requests([shape], operation, dtype, layout, pivoting)
    any_order = layout is None and not (isinstance(shape, str) and "in=" in shape.lower())
    _native.pin(_ordinal(device), requests, any_order, config or "")
    plans.retire_all()


def set_range(name: Range) -> Range:
    """Choose what float32 block updates keep, in every later call of any thread. Returns the earlier choice.

    "full" keeps float32's range in every entry. "column" is accurate relative to each column's norm; in
    `householder_product` and `ormqr` it is only for the result of a `geqrf`.
    """
    earlier = _native.exchange_range(name)
    plans.retire_all()
    return earlier


def warm(
    shapes: Iterable[Shape],
    *,
    operation: Operation | None = None,
    dtype: object = "float32",
    layout: Order | None = None,
    pivoting: bool = False,
    up_to: bool = False,
    gpus: Iterable[str] = (),
    device: int | None = None,
) -> int:
    """Compile these shapes' kernels into the cache on disk, side by side. Returns how many were not there.

    With no `operation` it is for `geqrf` and `qr`. `gpus` names models or architectures, such as "H100" or
    "sm_80", which need not be present; by default it is `device`. With `up_to` each shape stands for all
    with no more rows and columns, at any batch size.
    """
    _check_list("warm", "shapes", shapes)
    _check_list("warm", "gpus", gpus)
    requests = _requests(shapes, operation, dtype, layout, pivoting)
    return _native.warm(_ordinal(device), list(gpus), requests, up_to)


def sweep(
    shapes: Iterable[Shape],
    *,
    operation: Operation = "geqrf",
    dtype: object = "float32",
    layout: Order | None = None,
    pivoting: bool = False,
    budget_seconds: float | None = None,
    max_candidates: int | None = None,
    restart: bool = False,
    device: int | None = None,
    on_candidate: Callable[[str, Candidate], object] | None = None,
) -> list[SweepResult]:
    """Search for each shape's fastest plan on generated inputs, and use it from then on.

    Results are saved as they come, and a later sweep carries on from them unless `restart` is set.
    `on_candidate` is told of each candidate, with its shape. A different plan may give different last bits.
    """
    _check_list("sweep", "shapes", shapes)
    for name, limit in (("budget_seconds", budget_seconds), ("max_candidates", max_candidates)):
        if limit is not None and not limit > 0:
            raise ValueError(f"{name} must be positive, but it is {limit}")
    requests = _requests(shapes, operation, dtype, layout, pivoting)

    def report(shape: str, candidate: "_native.CandidateRow") -> None:
        if on_candidate is not None:
            on_candidate(shape, Candidate(*candidate))

    ordinal = _ordinal(device)
    try:
        rows = _native.sweep(ordinal, requests, budget_seconds or 0, max_candidates or 0, restart, report)
    finally:
        plans.retire_all()  # An interrupted sweep keeps its results too.
    return [SweepResult(*row[:-1], tuple(Candidate(*candidate) for candidate in row[-1])) for row in rows]


def _ordinal(device: int | None) -> int:
    if device is None:
        return HOST if simulator_selected() else 0
    if device < 0:
        raise ValueError(f"device must be a GPU's ordinal, but it is {device}")
    return device


def _check_list(function: str, name: str, values: object) -> None:
    if isinstance(values, str):
        raise TypeError(f'qrjit.{function} takes a list of {name}: write ["{values}"]')


def _requests(
    shapes: Iterable[Shape], operation: Operation | None, dtype: object, layout: Order | None, pivoting: bool
) -> list[_native.Request]:
    operations: list[Operation] = ["geqrf", "qr"] if operation is None else [operation]
    return [_request(shape, each, dtype, layout, pivoting) for shape in shapes for each in operations]


def _request(
    shape: Shape, operation: Operation, dtype: object, layout: Order | None, pivoting: bool
) -> _native.Request:
    # PyTorch's types print as "torch.float32", and the scalar types of NumPy and JAX are classes.
    type_name = getattr(dtype, "__name__", str(dtype)).removeprefix("torch.")
    for name, value, known in (
        ("operation", operation, _OPERATIONS),
        ("dtype", type_name, _TYPES),
        ("layout", layout or "row", ("row", "col")),
    ):
        if value not in known:
            raise ValueError(f"{name} must be one of {', '.join(known)}, but it is {value!r}")
    defaults = f"op={_OPERATIONS[operation]} type={_TYPES[type_name]} pivoting={int(pivoting)}"
    return _native.Request(_shape_text(shape), defaults + (f" in={layout}" if layout else ""))


def _shape_text(shape: Shape) -> str:
    if not isinstance(shape, Sequence):
        raise TypeError(f'a shape is a tuple such as (4, 64, 64) or text such as "4x64", not {shape!r}')
    if isinstance(shape, str):
        return shape
    sizes = tuple(map(operator.index, shape))
    check_matrices(sizes)
    if min(sizes) < 0:
        raise ValueError(f"the shape {sizes} has a negative size")
    return f"{math.prod(sizes[:-2])}x{sizes[-2]}x{sizes[-1]}"

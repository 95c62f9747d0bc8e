"""From an array's shape and strides to the problem that the library solves."""

import enum
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple


class Operation(enum.IntEnum):
    """Numbered as in the C API."""

    GEQRF = 0
    ORGQR = 1
    ORMQR = 2
    QR = 3
    LEAST_SQUARES = 4


QR_MODES = ("reduced", "complete", "r")
"""In the order of the C API's numbers."""

SCALARS = ("float32", "float64", "complex64", "complex128")
"""The types that are computed in, in the order of the C API's numbers."""


class Addresses(NamedTuple):
    input: int
    output: int
    tau: int = 0
    operand: int = 0
    r: int = 0
    status: int = 0  # With pivoting, the rank.
    pivots: int = 0
    residuals: int = 0


class PivotedQRResult(NamedTuple):
    Q: Any
    R: Any
    P: Any


class Layout(NamedTuple):
    """Where a batch of matrices lies in memory, in elements."""

    row_major: bool
    ld: int
    batch_stride: int

    @classmethod
    def contiguous(cls, shape: Sequence[int]) -> "Layout":
        m, n = shape[-2:]
        return cls(True, max(n, 1), m * n)


class Problem(NamedTuple):
    """As the C++ API's Problem. Outputs are column-major, and neither they nor tau have gaps."""

    batch: int
    m: int
    n: int
    scalar: int
    layout: Layout
    operation: Operation = Operation.GEQRF
    k: int | None = None
    operand: Layout | None = None
    mode: int = 0
    positive: bool = False
    left: bool = True
    transpose: bool = False
    pivoting: bool = False

    @classmethod
    def of(cls, shape: Sequence[int], scalar: str, layout: Layout | None = None, **options: Any) -> "Problem":
        """The problem of an array; a contiguous one unless `layout` is given."""
        *batch, m, n = shape
        layout = layout or Layout.contiguous(shape)
        return cls(math.prod(batch), m, n, SCALARS.index(scalar), layout, **options)


def check_matrices(shape: Sequence[int]) -> None:
    if len(shape) < 2:
        raise ValueError(f"qrjit needs an array of at least 2 dimensions, but its shape is {tuple(shape)}")


def check_qr_options(mode: str, positive: bool, pivoting: bool = False) -> None:
    if mode not in QR_MODES:
        raise ValueError(f'mode must be "reduced", "complete" or "r", but it is {mode!r}')
    if not isinstance(positive, bool):
        raise TypeError(f"positive must be True or False, but it is {positive!r}")
    if not isinstance(pivoting, bool):
        raise TypeError(f"pivoting must be True or False, but it is {pivoting!r}")


def gelsy_rcond(driver: str | None, rcond: float | None, status: object) -> float | None:
    """Checks the options of lstsq. Returns `rcond` as the library takes it, or None if the driver is gels."""
    if driver in (None, "gels"):
        return None
    if driver != "gelsy":
        raise ValueError(f'qrjit solves by QR, so its drivers are "gels" and "gelsy", not {driver!r}')
    if status is not None:
        raise ValueError('the driver "gelsy" solves singular systems too, so it has no status: see the rank')
    if rcond is None:
        return -1.0
    if rcond != rcond:
        raise ValueError("rcond is NaN")
    return float(rcond)


def unsupported_dtype(dtype: object) -> TypeError:
    return TypeError(
        f"qrjit cannot factor elements of type {dtype}; it takes {', '.join(SCALARS)}, bfloat16 and float16"
    )


def tau_shape(shape: Sequence[int]) -> tuple[int, ...]:
    return (*shape[:-2], min(shape[-2:]))


def pivots_shape(shape: Sequence[int]) -> tuple[int, ...]:
    return (*shape[:-2], shape[-1])


def qr_shapes(
    shape: Sequence[int], mode: str, least: Callable[[int, int], int] = min
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Those of Q and R, as in PyTorch. `least` stands in for `min` where the sizes are symbols."""
    *batch, m, n = shape
    inner = m if mode == "complete" else least(m, n)
    return (0,) if mode == "r" else (*batch, m, inner), (*batch, inner, n)


def transposed(values: Sequence[int]) -> tuple[int, ...]:
    """A shape or strides with the last two entries exchanged."""
    return (*values[:-2], values[-1], values[-2])


def find_layout(shape: Sequence[int], strides: Sequence[int]) -> Layout | None:
    """The layout of a non-empty array, or None if the library cannot read it where it lies.

    The stride of a dimension of size 1 means nothing, so it is given the value that a contiguous array
    would have. Such arrays then share their plans.
    """
    m, n = shape[-2:]
    for row_major, lines, line_stride, length, step in (
        (True, m, strides[-2], n, strides[-1]),
        (False, n, strides[-1], m, strides[-2]),
    ):
        ld = line_stride if lines > 1 else length
        if (step == 1 or length == 1) and ld >= length:
            batch_stride = _single_stride(shape[:-2], strides[:-2], default=lines * ld)
            return None if batch_stride is None else Layout(row_major, ld, batch_stride)
    return None


def _single_stride(shape: Sequence[int], strides: Sequence[int], default: int) -> int | None:
    """The one non-negative stride that walks all these dimensions in order, if there is one."""
    dimensions = [(size, stride) for size, stride in zip(shape, strides, strict=True) if size > 1]
    if not dimensions:
        return default
    for (_, outer), (size, inner) in itertools.pairwise(dimensions):
        if outer != size * inner:
            return None
    innermost = dimensions[-1][1]
    return innermost if innermost >= 0 else None

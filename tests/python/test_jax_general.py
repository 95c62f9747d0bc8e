"""Complex elements, pivoting and least squares of any matrix on JAX's arrays, against SciPy and JAX."""

import numpy as np
import pytest

import qrjit
from jax_support import (
    TALL,
    WIDE,
    array,
    assert_close,
    assert_derivatives,
    every_operation,
    flat,
    product,
    sharded,
)
from support import assert_same, for_each_matrix

jax = pytest.importorskip("jax")
linalg = pytest.importorskip("scipy.linalg")
jnp = jax.numpy

pytestmark = pytest.mark.usefixtures("strict_jax")


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.complex64, 1e-5), (np.complex128, 1e-13)])
def test_complex_elements(dtype, tolerance):
    def reference(a, b):
        (h, tau), r = linalg.qr(a, mode="raw")
        q = linalg.qr(a)[0]
        x, residuals, *_ = linalg.lstsq(a, b)
        return h, tau, q[:, :4], q @ b, q[:, :4], r, x, q.conj().T @ b, residuals.real

    def ours(a, b):
        adjoint_product = qrjit.ormqr(*qrjit.geqrf(a), b, transpose=True)
        return *every_operation(a, b), adjoint_product, qrjit.lstsq(a, b).residuals

    a, b = array(*TALL, dtype=dtype), array(2, 9, 3, seed=1, dtype=dtype)
    assert_close(jax.jit(ours)(a, b), for_each_matrix(reference, a, b), tolerance)


@pytest.mark.parametrize(("shape", "dtype"), [(TALL, np.complex128), (WIDE, np.float32)], ids=str)
def test_pivoting(shape, dtype):
    def reference(a):
        (h, tau), r, p = linalg.qr(a, mode="raw", pivoting=True)
        return h, tau, p, *linalg.qr(a, mode="economic", pivoting=True), *linalg.qr(a, pivoting=True), r, p

    def ours(a):
        reduced, complete, alone = (qrjit.qr(a, mode, pivoting=True) for mode in ("reduced", "complete", "r"))
        return *qrjit.geqp3(a), *reduced, *complete, alone.R, alone.P

    a = array(*shape, dtype=dtype)
    assert_close(jax.jit(ours)(a), for_each_matrix(reference, a))


def nearly_deficient(a):
    """Of two wide matrices. The first gets two singular values, and the second one, of about 1e-4."""
    return a * np.float32([[1, 1, 1e-4, 1e-4], [1, 1, 1e-4, 1]])[..., None]


@pytest.mark.parametrize(("rcond", "ranks"), [(None, [4, 4]), (1e-2, [2, 3])])
def test_gelsy_takes_its_rcond(rcond, ranks):
    a, b = nearly_deficient(array(*WIDE, dtype=complex)), array(2, 4, 3, seed=1, dtype=complex)
    x, _, rank, _ = qrjit.lstsq(a, b, rcond, driver="gelsy")
    assert_same([rank], [np.int32(ranks)])
    assert_close(
        x,
        for_each_matrix(lambda *system: linalg.lstsq(*system, rcond, lapack_driver="gelsy")[:1], a, b),
        1e-9,
    )


def test_a_wide_system_gets_the_solution_of_least_norm():
    a, b = array(*WIDE, dtype=complex), array(2, 4, 3, seed=1, dtype=complex)
    assert_close(qrjit.lstsq(a, b).solution, np.linalg.pinv(a) @ np.asarray(b), 1e-13)


def pivoted_and_wide(a, b):
    x, _, rank, _ = qrjit.lstsq(a, b, 0.5, driver="gelsy")
    return *qrjit.geqp3(a), *qrjit.qr(a, pivoting=True), x, rank, qrjit.lstsq(a.mT, b[..., :4, :]).solution


def test_vmap_and_scan():
    a, b = array(*TALL, dtype=complex), array(2, 9, 3, seed=1, dtype=complex)
    expected = jax.jit(pivoted_and_wide)(a, b)
    assert_same(jax.jit(jax.vmap(pivoted_and_wide, (1, 0)))(a.swapaxes(0, 1), b), expected)
    assert_same(jax.lax.map(lambda x: pivoted_and_wide(*x), (a, b)), expected)


def test_a_sharded_batch_stays_sharded(device):
    def with_slope(a, b):
        slope = jax.jvp(lambda x: qrjit.lstsq(x, b, 0.5, driver="gelsy").solution, [a], [a])[1]
        return *pivoted_and_wide(a, b), slope

    mesh, inputs, (a, b) = sharded(device, "Explicit")
    expected = jax.jit(pivoted_and_wide)(*inputs)
    assert min(expected[7]) < 4  # So an open call must pass rcond on too.
    with jax.set_mesh(mesh):
        compiled = jax.jit(with_slope).lower(a, b).compile()
        *results, slope = compiled(a, b)
    assert_same(results, expected)
    assert_close(slope, -expected[6])  # The solution is inversely proportional to A's scale.
    assert "all-gather" not in compiled.as_text()
    assert "qrjit_open" in compiled.as_text()


def truncated(a, b):
    return qrjit.lstsq(nearly_deficient(a), b, 1e-2, driver="gelsy").solution


DIFFERENTIATED = {
    "geqp3, wide": (qrjit.geqp3, [WIDE]),
    "qr, pivoted, complete and positive": (lambda a: qrjit.qr(a, "complete", True, pivoting=True), [TALL]),
    "ormqr, on the right": (product(left=False), [TALL, (2, 4), (2, 3, 9)]),
    "lstsq, tall": (lambda a, b: qrjit.lstsq(a, b)[:2], [TALL, (2, 9, 3)]),
    "lstsq, wide": (lambda a, b: qrjit.lstsq(a, b).solution, [WIDE, (2, 4, 3)]),
    "gelsy, with two ranks": (truncated, [WIDE, (2, 4, 3)]),
}


@pytest.mark.parametrize("name", DIFFERENTIATED)
def test_complex_derivatives(name):
    assert_derivatives(*DIFFERENTIATED[name], complex)


def test_the_gradient_of_gelsy_is_finite_at_ranks_0_and_1():
    a, b = np.zeros(WIDE, complex), array(2, 4, 3, dtype=complex)
    a[1, :, 2] = 1 + 2j

    def gradient(solve):
        return jax.jit(jax.grad(lambda *system: flat(solve(*system)).sum(), (0, 1)))(a, b)

    ours = gradient(lambda a, b: qrjit.lstsq(a, b, driver="gelsy").solution)
    assert_close(ours, gradient(lambda a, b: jnp.linalg.pinv(a) @ b), 1e-12)


def test_the_gradient_of_a_pivoted_r_is_that_of_jax():
    def gradient(qr):
        return jax.jit(jax.grad(lambda a: jnp.sin(flat(qr(a)[1])).sum()))(array(9, 4, dtype=complex))

    theirs = gradient(lambda a: jax.lax.linalg.qr(a, pivoting=True, full_matrices=False))
    assert_close(gradient(lambda a: qrjit.qr(a, "r", pivoting=True)), theirs, 1e-12)

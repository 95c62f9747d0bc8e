"""Column pivoting, and least squares of any matrix, against SciPy's LAPACK."""

import numpy as np
import pytest
import torch

import qrjit
from support import assert_near, assert_qr, assert_same, check_derivatives, for_each_matrix, to_numpy, typed

linalg = pytest.importorskip("scipy.linalg")

TALL, WIDE = (2, 5, 3), (2, 3, 5)
CASES = pytest.mark.parametrize(("shape", "dtype"), [(TALL, np.complex128), (WIDE, np.float32)], ids=str)


def system(shape, dtype):
    return typed(dtype, *shape), typed(dtype, *shape[:-1], 4, seed=1)


def on(device, arrays):
    return [torch.from_numpy(x).to(device) for x in arrays]


@CASES
def test_pivoting(make, shape, dtype):
    def reference(a):
        (h, tau), r, p = linalg.qr(a, mode="raw", pivoting=True)
        return h, tau, p, *linalg.qr(a, mode="economic", pivoting=True), r, p

    a = typed(dtype, *shape)
    alone = qrjit.qr(make(a), "r", pivoting=True)
    results = *qrjit.geqp3(make(a)), *qrjit.qr(make(a), pivoting=True), alone.R, alone.P
    assert_near(results, for_each_matrix(reference, a))
    assert alone.Q.shape == (0,)


def test_zero_and_equal_columns_come_last(make):
    a = typed(complex, *TALL)
    a[0, :, 0], a[1, :, 1] = 0, a[1, :, 0]
    q, r, p = map(to_numpy, qrjit.qr(make(a), "complete", positive=True, pivoting=True))
    assert_qr(np.take_along_axis(a, p[:, None], -1), (q, r), "complete")
    assert p[:, -1].tolist() == [0, 1]
    assert (np.diff(r.diagonal(0, 1, 2).real, append=0) <= 0).all()


@pytest.mark.parametrize("shape", [(0, 5, 3), (2, 3, 0), (2, 0, 3)], ids=str)
def test_empty_matrices(make, shape):
    a, b = map(make, system(shape, np.float32))
    q, r, p = qrjit.qr(a, "complete", pivoting=True)
    assert_qr(a, (q, r), "complete")
    assert p.tolist() == qrjit.geqp3(a)[2].tolist() == [list(range(shape[2]))] * shape[0]
    x, _, rank, _ = qrjit.lstsq(a, b, driver="gelsy")
    assert_same([x], [np.zeros((shape[0], shape[2], 4), np.float32)])
    assert rank.tolist() == [0] * shape[0]


def test_16_bits_and_out(make):
    a = typed(np.float16, *WIDE)
    q, r, p = expected = qrjit.qr(make(a.astype(np.float32)), pivoting=True)
    assert_same(qrjit.qr(make(a), pivoting=True), [*(to_numpy(x).astype(a.dtype) for x in (q, r)), p])
    out = tuple(make(np.zeros_like(to_numpy(x))) for x in expected)
    assert qrjit.qr(make(a.astype(np.float32)), pivoting=True, out=out).P is out[2]
    assert_same(out, expected)


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
def test_a_wide_system_gets_the_solution_of_least_norm(make, dtype):
    a, b = system(WIDE, dtype)
    assert_near(qrjit.lstsq(make(a), make(b)), torch.linalg.lstsq(*on("cpu", (a, b)), driver="gels"))
    a[1, 1] = 0
    status = make(np.full(2, -1, np.int32))
    qrjit.lstsq(make(a), make(b), status=status)
    assert status.tolist() == [0, 2]


def nearly_deficient(a):
    """The first matrix gets two singular values, and the second one, of about 1e-3."""
    scales = np.array([[1, 1e-3, 1e-3], [1e-3, 1, 1]], a.dtype)
    return a * (scales[:, None] if a.shape == TALL else scales[..., None])


@CASES
@pytest.mark.parametrize(("rcond", "ranks"), [(None, [3, 3]), (0.02, [1, 2])])
def test_gelsy_takes_its_rcond(make, shape, dtype, rcond, ranks):
    a, b = system(shape, dtype)
    a = nearly_deficient(a) if rcond else a
    result = qrjit.lstsq(make(a), make(b), rcond, driver="gelsy")
    assert result.rank.tolist() == ranks
    assert_near(
        result[::2], for_each_matrix(lambda *x: linalg.lstsq(*x, rcond, lapack_driver="gelsy")[:3:2], a, b)
    )
    assert_same(result[1::2], [np.empty(0, a.real.dtype)] * 2)


@pytest.mark.parametrize("shape", [TALL, WIDE], ids=str)
def test_derivatives(device, shape):
    a, b = system(shape, complex if shape == TALL else float)
    check_derivatives(lambda x: qrjit.qr(x, pivoting=True)[:2], *on(device, [a]))
    check_derivatives(
        lambda *x: qrjit.lstsq(*x, 0.02, driver="gelsy")[0], *on(device, [nearly_deficient(a), b])
    )


def test_at_a_fixed_rank_gelsy_has_the_gradient_of_the_pseudoinverse(device):
    def gradients(solve, place):
        left, b = system(TALL, complex)
        inputs = [t.requires_grad_() for t in on(place, [left[..., :2], typed(complex, 2, 2, 3, seed=2), b])]
        a = inputs[0] @ inputs[1] * torch.tensor([0, 1], device=place)[:, None, None]
        x, _, rank, _ = solve(a, inputs[2], 1e-10, driver="gelsy")
        assert rank.tolist() == [0, 2]
        return torch.autograd.grad(x.imag.sum(), inputs)

    def by_pinv(a, b, rcond, driver):
        return torch.linalg.pinv(a, rtol=rcond) @ b, None, torch.linalg.matrix_rank(a, rtol=rcond), None

    assert_near(gradients(qrjit.lstsq, device), gradients(by_pinv, "cpu"))


def test_what_has_no_derivative_says_so():
    (a,) = (t.requires_grad_() for t in on("cpu", [typed(np.float32, *WIDE)]))
    with pytest.raises(NotImplementedError, match="geqp3 has no derivative"):
        qrjit.geqp3(a)[0].sum().backward()
    with pytest.raises(RuntimeError, match="needs Q"):
        qrjit.qr(a, "r", pivoting=True).R.sum().backward()


def everything(a, b):
    x, _, rank, _ = qrjit.lstsq(a, b, 0.02, driver="gelsy")
    factors = *qrjit.geqp3(a), *qrjit.qr(a, pivoting=True), *qrjit.qr(a, "r", pivoting=True)[1:]
    return *factors, x, rank, qrjit.lstsq(a, b).solution


def test_vmap_and_compile(device):
    a, b = on(device, system(WIDE, np.float32))
    expected = everything(a, b)
    assert_same(torch.vmap(everything, (1, 0))(a.transpose(0, 1), b), expected)
    assert_same(torch.compile(everything, fullgraph=True, backend="aot_eager")(a, b), expected)
    for operator, arguments in (
        (torch.ops.qrjit.geqp3, (a,)),
        (torch.ops.qrjit.pivoted_qr, (a, "r", False)),
        (torch.ops.qrjit.gelsy, (a, b, 0.02)),
    ):
        torch.library.opcheck(operator.default, arguments, test_utils=("test_schema", "test_faketensor"))


@pytest.mark.gpu
def test_the_host_does_not_wait():
    a, b = on("cuda", system(WIDE, np.float32))
    expected = everything(a, b)
    torch.cuda._sleep(1_000_000_000)
    asleep = torch.cuda.current_stream().record_event()
    results = everything(a, b)
    assert not asleep.query()
    assert_same(results, expected)

"""Complex elements, against PyTorch's LAPACK on the CPU."""

import numpy as np
import pytest
import torch

import qrjit
from grid import TORCH
from support import assert_factors, assert_near, assert_qr, assert_same, check_derivatives, to_numpy, typed

TALL, WIDE, SIDES = (2, 5, 3), (2, 3, 5), (2, 5, 4)


def tensors(device, *shapes):
    return [torch.from_numpy(typed(complex, *s, seed=seed)).to(device) for seed, s in enumerate(shapes)]


def everything(lib, a, b):
    h, tau = lib.geqrf(a)
    products = lib.householder_product(h, tau), lib.ormqr(h, tau, b)
    return h, tau, *products, *lib.qr(a), *lib.lstsq(a, b, driver="gels")


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_every_function(make, dtype):
    a, b = typed(dtype, *TALL), typed(dtype, *SIDES, seed=1)
    results = everything(qrjit, make(a), make(b))
    assert_near(results, everything(TORCH, *map(torch.from_numpy, (a, b))))
    assert_factors(a, results[:2])
    assert not to_numpy(results[0]).diagonal(0, 1, 2).imag.any()


@pytest.mark.parametrize(("left", "transpose"), [(True, True), (False, False), (False, True)])
def test_ormqr_conjugates_as_it_transposes(device, left, transpose):
    a, c = tensors(device, TALL, SIDES if left else (2, 4, 5))
    inputs = [*qrjit.geqrf(a), c]
    expected = torch.ormqr(*(t.cpu() for t in inputs), left, transpose)
    assert_near([qrjit.ormqr(*inputs, left, transpose)], [expected])
    check_derivatives(lambda *given: qrjit.ormqr(*given, left, transpose), *inputs)


def test_a_positive_diagonal(make):
    a = typed(complex, *TALL)
    result = qrjit.qr(make(a), "complete", positive=True)
    assert_qr(a, result, "complete")
    assert (to_numpy(result.R).diagonal(0, 1, 2).real > 0).all()


def test_a_list_may_mix_real_and_complex_items(device):
    a, b = tensors(device, TALL, (5, 3))
    items = [b, a[0].real.float(), a[0].conj(), a[1]]
    for item, result in zip(items, qrjit.qr_list(items), strict=True):
        assert_qr(item, result)


LAZY = {"conjugated": torch.conj, "negated": torch._neg_view, "both": lambda t: torch._neg_view(t.conj())}


@pytest.mark.parametrize("name", LAZY)
def test_lazy_bits_are_honoured_after_a_warm_call(device, name):
    def results(a, tau, b):
        others = qrjit.ormqr(a, tau, b), qrjit.householder_product(a, tau), *qrjit.qr(a, pivoting=True)
        return *everything(qrjit, a, b), *others, *qrjit.lstsq(a, b, driver="gelsy")

    plain = tensors(device, TALL, (2, 3), SIDES)
    results(*plain)
    for index in range(len(plain)):
        lazy = [LAZY[name](t) if i == index else t for i, t in enumerate(plain)]
        assert_same(results(*lazy), results(*(t.clone() for t in lazy)))

    out = tuple(LAZY[name](t) for t in qrjit.geqrf(plain[0]))
    qrjit.geqrf(plain[0], out=out)
    assert_same(out, qrjit.geqrf(plain[0]))


def test_compiling_keeps_every_conjugation(device):
    def solve(a, b):
        return qrjit.lstsq(a, b.conj())[:2]

    def results(function):
        a, b = tensors(device, TALL, SIDES)
        outputs = function(a.conj(), b.requires_grad_())
        return *outputs, *torch.autograd.grad(outputs, b, [t.detach() for t in outputs])

    assert_near(
        results(torch.compile(solve, fullgraph=True, options={"cpp.vec_isa_ok": False})), results(solve)
    )


DIFFERENTIATED = {
    "qr, tall": (lambda lib, a: tuple(lib.qr(a)), [TALL]),
    "qr, wide": (lambda lib, a: tuple(lib.qr(a.mH)), [TALL]),
    "householder_product": (lambda lib, h, tau: (lib.householder_product(h, tau),), [TALL, (2, 3)]),
    "lstsq, tall": (lambda lib, a, b: lib.lstsq(a, b, driver="gels")[:2], [TALL, SIDES]),
    "lstsq, wide": (lambda lib, a, b: lib.lstsq(a, b, driver="gels")[:1], [WIDE, (2, 3, 4)]),
}


@pytest.mark.parametrize("name", DIFFERENTIATED)
def test_derivatives(device, name):
    function, shapes = DIFFERENTIATED[name]

    def both_modes(lib, place):
        inputs = tuple(tensors(place, *shapes))
        outputs, pull_back = torch.func.vjp(lambda *given: function(lib, *given), *inputs)
        tangents = torch.func.jvp(
            lambda *given: function(lib, *given), inputs, tuple(t.cos() for t in inputs)
        )
        return [t.cpu() for t in (*pull_back(tuple(t.sin() for t in outputs)), *tangents[1])]

    torch.testing.assert_close(both_modes(qrjit, device), both_modes(TORCH, "cpu"), rtol=1e-10, atol=1e-10)
    check_derivatives(lambda *given: function(qrjit, *given), *tensors(device, *shapes))


def test_allowing_tf32_keeps_the_imaginary_parts(device):
    def results():
        a, b = (t.cfloat().requires_grad_() for t in tensors(device, TALL, SIDES))
        x, residuals, *_ = qrjit.lstsq(a, b)
        return residuals, *torch.autograd.grad(x.imag.sum(), (a, b))

    expected = results()
    torch.set_float32_matmul_precision("high")
    try:
        assert_near(results(), expected)
    finally:
        torch.set_float32_matmul_precision("highest")

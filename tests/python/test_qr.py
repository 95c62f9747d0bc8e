"""qrjit.qr and qrjit.qr_list."""

import pytest
import torch
from torch.autograd import forward_ad

import qrjit
from support import assert_factors, assert_like_torch, assert_qr, assert_same, tensor

SQUARE, TALL, WIDE = (3, 8, 8), (2, 5, 3), (2, 3, 5)


def mixed_list(device, seed=0):
    shapes = [(8, 8), (5, 3), (8, 8), (0, 3), WIDE, (8, 8)]
    tensors = [tensor(*shape, device=device, seed=seed + i) for i, shape in enumerate(shapes)]
    return [*tensors, tensor(8, 16, device=device, seed=seed)[:, ::2], tensors[0], tensors[1].double()]


@pytest.mark.parametrize("mode", ["reduced", "complete", "r"])
@pytest.mark.parametrize("shape", [SQUARE, TALL, WIDE, (1, 1), (3, 0), (2, 0, 3), (0, 5, 3)], ids=str)
def test_cold_and_warm_calls_match_torch(device, shape, mode):
    for seed in range(2):
        a = tensor(*shape, device=device, seed=seed)
        result = qrjit.qr(a, mode)
        assert type(result) is torch.return_types.linalg_qr
        assert_like_torch(result, torch.linalg.qr(a.cpu(), mode))
        if mode != "r":
            assert_qr(a, result, mode)
        assert_same([a], [tensor(*shape, seed=seed)])


@pytest.mark.parametrize("decades", [4, 16])
def test_the_light_rows_of_tiny_matrices_fare_as_in_lapack(device, decades):
    # One matrix's errors are too much a matter of chance to compare: see docs/accuracy.md.
    a = tensor(40000, 8, 8) * torch.logspace(0, -decades, 8)[:, None]

    def quantiles(result):
        q, r = (factor.cpu().double() for factor in result)
        worst_rows = ((q @ r - a).norm(dim=-1) / a.double().norm(dim=-1)).amax(dim=-1)
        return worst_rows.quantile(torch.tensor([0.5, 0.9, 0.99], dtype=torch.float64))

    assert (quantiles(qrjit.qr(a.to(device))) <= 1.3 * quantiles(torch.linalg.qr(a))).all()


def test_a_matrix_of_several_panels(device):
    a = tensor(2, 70, 70, device=device)
    assert_qr(a, qrjit.qr(a))


def test_any_strides(device):
    x = tensor(3, 16, 16, device=device)
    for a in (x[:, :8, :8].mT, x[:, ::2, ::2], torch._neg_view(tensor(*SQUARE, device=device))):
        for _ in range(2):
            assert_qr(a, qrjit.qr(a))


def test_positive_only_flips_signs(device):
    a = tensor(*TALL, device=device)
    a[0, :, 1] = 0
    for _ in range(2):
        q, r = qrjit.qr(a)
        signs = torch.where(r.diagonal(0, -2, -1) < 0, -1, 1)
        assert signs.min() == -1
        assert_like_torch(qrjit.qr(a, positive=True), (q * signs[:, None, :], r * signs[:, :, None]))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_16_bits_are_computed_in_float32(device, dtype):
    a = tensor(*SQUARE, device=device).to(dtype)
    for _ in range(2):
        assert_factors(a.float(), qrjit.geqrf(a))
        for result in (qrjit.qr(a), qrjit.qr_list([a])[0]):
            for ours, wide in zip(result, qrjit.qr(a.float()), strict=True):
                torch.testing.assert_close(ours, wide.to(dtype), rtol=0, atol=0, check_stride=True)
    narrow, wide = a.clone().requires_grad_(), a.float().requires_grad_()
    for x in (narrow, wide):
        qrjit.qr(x).Q.sum().backward()
    torch.testing.assert_close(narrow.grad, wide.grad.to(dtype))


@pytest.mark.parametrize("mode", ["reduced", "r"])
def test_out_matches_torch(device, mode):
    a = tensor(*TALL, device=device)
    out = (a.new_empty(0), a.new_empty(0))
    result = qrjit.qr(a, mode, out=out)
    assert result.Q is out[0]
    assert result.R is out[1]
    assert_like_torch(out, torch.linalg.qr(a.cpu(), mode, out=(torch.empty(0), torch.empty(0))))


def test_out_may_be_the_input(device):
    a = tensor(*SQUARE, device=device)
    assert_qr(a.clone(), qrjit.qr(a, out=(a, torch.empty_like(a))))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda a: qrjit.qr(a, "economic"), ValueError, "'economic'"),
        (lambda a: qrjit.qr(a, positive="no"), TypeError, "True or False"),
        (lambda a: qrjit.qr(a.int()), TypeError, "int32"),
        (lambda a: qrjit.qr(a.tolist()), TypeError, "PyTorch tensor.*list"),
        (lambda a: qrjit.qr(a[0]), ValueError, "at least 2 dimensions"),
        (lambda a: qrjit.qr(a, out=a), TypeError, r"pair of tensors, \(Q, R\)"),
        (lambda a: torch.vmap(qrjit.qr)(a), ValueError, "at least 2 dimensions"),
        (lambda a: qrjit.qr_list(a), TypeError, "list of tensors"),
        (lambda a: qrjit.qr_list([a, a.int()]), TypeError, "item 1 of the list.*int32"),
        (lambda a: qrjit.qr_list([a, a, a[0]]), ValueError, "item 2 of the list"),
    ],
)
def test_bad_input_names_its_cause(call, error, message):
    with pytest.raises(error, match=message):
        call(tensor(8, 8))


def test_a_list_of_mixed_shapes_types_and_strides(device):
    for seed in (0, 10):
        tensors = mixed_list(device, seed)
        for a, result in zip(tensors, qrjit.qr_list(iter(tensors)), strict=True):
            assert_qr(a, result)
            assert_like_torch(result, torch.linalg.qr(a.cpu()))
    assert qrjit.qr_list([]) == []


def test_a_list_takes_qrs_options(device):
    tensors = [tensor(5, 3, device=device, seed=seed) for seed in range(2)]
    for a, result in zip(tensors, qrjit.qr_list(tensors, "complete", positive=True), strict=True):
        assert_qr(a, result, "complete")
        assert result.R.diagonal().min() > 0


@pytest.mark.gpu
def test_a_list_on_several_devices():
    tensors = [tensor(8, 8, device=device) for device in ("cuda", "cpu", "cuda")]
    for a, result in zip(tensors, qrjit.qr_list(tensors), strict=True):
        assert result.Q.device == a.device
        assert_qr(a, result)


@pytest.mark.parametrize(
    ("shape", "options"),
    [((3, 3), {}), ((5, 3), {}), ((3, 5), {}), ((3, 5), {"mode": "complete", "positive": True})],
    ids=str,
)
def test_derivatives_match_finite_differences(device, shape, options):
    a = tensor(*shape, device=device).double().requires_grad_()
    assert torch.autograd.gradcheck(lambda x: qrjit.qr(x, **options), a, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(lambda x: qrjit.qr(x, **options), a, fast_mode=True)


def loss(qr):
    return lambda a: sum(factor.sin().sum() for factor in qr(a))


@pytest.mark.parametrize(
    "differentiate",
    [
        lambda f, a: torch.autograd.grad(f(a.requires_grad_()), a)[0],
        lambda f, a: torch.autograd.grad(torch.vmap(f)(a.requires_grad_()).sum(), a)[0],
        lambda f, a: torch.vmap(torch.func.grad(f))(a),
        lambda f, a: torch.func.grad(lambda x: torch.vmap(f)(x).sum())(a),
        lambda f, a: torch.func.jacfwd(f)(a),
        lambda f, a: torch.autograd.grad(
            torch.compile(f, fullgraph=True, backend="aot_eager")(a.requires_grad_()), a
        )[0],
    ],
    ids=["eager", "through vmap", "vmap of grad", "grad of vmap", "jacfwd", "compiled"],
)
def test_gradients_match_torchs(device, differentiate):
    a = tensor(*WIDE, device=device).double()
    expected = torch.func.grad(loss(torch.linalg.qr))(a.cpu())
    torch.testing.assert_close(differentiate(loss(qrjit.qr), a).cpu(), expected)


def test_a_warm_call_keeps_its_tangent(device):
    a = tensor(*TALL, device=device)
    qrjit.qr(a)
    with forward_ad.dual_level():
        _, r = qrjit.qr(forward_ad.make_dual(a, a))
        torch.testing.assert_close(*forward_ad.unpack_dual(r))  # Scaling A scales R.


def test_only_the_used_items_of_a_list_get_gradients(device):
    used, singular = (
        tensor(8, 8, device=device).requires_grad_(),
        torch.zeros(8, 8, device=device).requires_grad_(),
    )
    qrjit.qr_list([singular, used, used.detach()])[1].R.square().sum().backward()
    torch.testing.assert_close(used.grad, 2 * used.detach(), rtol=0, atol=1e-3)
    assert singular.grad is None


def test_a_lists_items_have_graphs_of_their_own(device):
    first, second, constant = (tensor(8, 8, device=device, seed=seed) for seed in range(3))
    *results, unconnected = qrjit.qr_list([first.requires_grad_(), second.requires_grad_(), constant])
    assert not unconnected.Q.requires_grad
    unconnected.Q.mul_(2)
    for a, result in zip((first, second), results, strict=True):
        assert a.grad is None
        result.R.square().sum().backward()
        torch.testing.assert_close(a.grad, 2 * a.detach(), rtol=0, atol=1e-3)


@pytest.mark.parametrize("mode", ["r", "complete"])
def test_modes_without_a_derivative(mode):
    r = qrjit.qr(tensor(*TALL).requires_grad_(), mode).R
    with pytest.raises(RuntimeError, match='use mode="reduced"'):
        r.sum().backward()


def test_the_operator_is_well_formed(device):
    a, b = tensor(*TALL, device=device), tensor(*WIDE, device=device)
    for arguments in (([a], "r", False), ([a.clone().requires_grad_(), b], "reduced", False)):
        assert set(torch.library.opcheck(torch.ops.qrjit.qr.default, arguments).values()) == {"SUCCESS"}


def test_compile(device):
    tensors = mixed_list(device)
    compiled = torch.compile(
        lambda x: [*qrjit.qr_list(x), qrjit.qr(x[4])], fullgraph=True, options={"cpp.vec_isa_ok": False}
    )
    for a, result in zip([*tensors, tensors[4]], compiled(tensors), strict=True):
        assert_qr(a, result)


def test_compile_with_dynamic_shapes(device):
    compiled = torch.compile(lambda x: qrjit.qr(x).Q, fullgraph=True, dynamic=True, backend="aot_eager")
    for shape in (TALL, WIDE, SQUARE):
        a = tensor(*shape, device=device)
        assert_same([compiled(a)], [qrjit.qr(a).Q])


def test_vmap(device):
    a, shared = tensor(*TALL, device=device), tensor(*WIDE, device=device)
    assert_qr(a, torch.vmap(qrjit.qr, in_dims=2)(a.movedim(0, 2)))
    assert_same([torch.vmap(lambda x: qrjit.qr(x, "r").R)(a)], [qrjit.qr(a, "r").R])
    own, repeated = torch.vmap(lambda x: qrjit.qr_list([x, shared]))(a)
    assert_qr(a, own)
    assert_qr(shared.expand(2, *WIDE), repeated)

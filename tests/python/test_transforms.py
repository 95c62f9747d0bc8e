"""PyTorch's compilers and transforms see qrjit.geqrf as one operator, also once its shape is warm."""

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx

import qrjit
from support import assert_factors, assert_same, run_python, tensor


@pytest.fixture
def a(device):
    warm = tensor(3, 8, 8, device=device)
    qrjit.geqrf(warm)
    return warm


def factor_doubled(x):
    h, tau = qrjit.geqrf(2 * x)
    return h, tau


def test_the_operator_is_well_formed(a):
    for x in (a, a.mT, a[:0]):
        checks = torch.library.opcheck(torch.ops.qrjit.geqrf.default, (x,))
        assert set(checks.values()) == {"SUCCESS"}


def test_compile(a):
    # Inductor checks our strides as it runs. Nothing here needs its C++ compiler, which is slow to probe.
    compiled = torch.compile(lambda x: qrjit.geqrf(x.mT), fullgraph=True, options={"cpp.vec_isa_ok": False})
    assert_factors(a.mT, compiled(a))


def test_compile_with_dynamic_shapes(device):
    compiled = torch.compile(qrjit.geqrf, fullgraph=True, dynamic=True, backend="aot_eager")
    for shape in ((2, 9, 4), (2, 4, 9), (3, 8, 8)):
        a = tensor(*shape, device=device)
        result = compiled(a)
        assert_factors(a, (result.a, result.tau))


def test_compile_with_out(a):
    out = (torch.empty_like(a), a.new_empty(3, 8))
    torch.compile(lambda x, h, tau: qrjit.geqrf(x, out=(h, tau)), fullgraph=True, backend="aot_eager")(
        a, *out
    )
    assert_factors(a, out)


def test_compile_as_the_first_call_with_qrjit_imported_first():
    run_python("""
        import qrjit, torch
        from support import assert_factors, tensor

        compiled = torch.compile(lambda x: qrjit.geqrf(x), fullgraph=True, backend="aot_eager")
        assert_factors(tensor(8, 8), compiled(tensor(8, 8)))
        with torch.compiler.set_stance("fail_on_recompile"):
            qrjit.geqrf(tensor(3, 8, 8))
            assert_factors(tensor(8, 8, seed=1), compiled(tensor(8, 8, seed=1)))
    """)


def test_compile_beside_a_lazy_module(tmp_path):
    # CuPy has such modules. Each imports others when anything first looks at it.
    for name in ("first", "second"):
        (tmp_path / f"lazy_{name}.py").write_text(f"import loaded_by_{name}")
        (tmp_path / f"loaded_by_{name}.py").touch()
    run_python(f"""
        import importlib.util, sys, qrjit, torch
        from support import assert_factors, assert_qr, tensor

        def check_compiled(function, check):
            a = tensor(8, 8)
            check(a, torch.compile(lambda x: function(x), fullgraph=True, backend="aot_eager")(a))

        def import_lazily(name):
            spec = importlib.util.find_spec(name)
            spec.loader = importlib.util.LazyLoader(spec.loader)
            sys.modules[name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(sys.modules[name])

        sys.path.append({str(tmp_path)!r})
        check_compiled(torch.linalg.qr, assert_qr)  # PyTorch's own first compilation loads lazy modules.
        import_lazily("lazy_first")
        check_compiled(qrjit.geqrf, assert_factors)
        import_lazily("lazy_second")
        check_compiled(qrjit.qr, assert_qr)
    """)


@pytest.mark.parametrize("dim", [0, 1, 2])
def test_vmap(a, dim):
    qrjit.geqrf(a[0])
    assert_factors(a, torch.vmap(qrjit.geqrf, in_dims=dim)(a.movedim(0, dim)))


def test_nested_and_compiled_vmap(device):
    a = tensor(2, 3, 8, 8, device=device)
    nested = torch.vmap(torch.vmap(factor_doubled))
    assert_factors(2 * a, nested(a))
    assert_factors(2 * a, torch.compile(nested, fullgraph=True, backend="aot_eager")(a))


def test_vmap_over_vectors_is_refused(a):
    for function in (qrjit.geqrf, torch.ops.qrjit.geqrf):
        with pytest.raises(ValueError, match="at least 2 dimensions"):
            torch.vmap(function)(a[0])


class Factor(torch.nn.Module):
    def forward(self, x):
        return factor_doubled(x)


@pytest.mark.filterwarnings("ignore")  # torch.jit is deprecated, and warns of every look at a shape.
@pytest.mark.parametrize(
    "trace",
    [
        lambda x: make_fx(Factor())(x),
        lambda x: torch.jit.trace(Factor(), x),
        lambda x: torch.export.export(Factor(), (x,)).module(),
    ],
    ids=["make_fx", "jit", "export"],
)
def test_a_trace_records_the_call_and_not_its_result(a, trace):
    other = a.flip(0)
    assert_factors(2 * other, trace(a)(other))


def test_backward_fails_as_torchs_does(a):
    result = qrjit.geqrf(a.clone().requires_grad_())
    assert_same(result, qrjit.geqrf(a))
    with pytest.raises(NotImplementedError, match="no derivative"):
        result.a.sum().backward()


def test_inference_mode(a):
    with torch.inference_mode():
        result = qrjit.geqrf(a)
        assert result.a.is_inference()
        assert_same(qrjit.geqrf(a, out=tuple(torch.empty_like(t) for t in result)), result)


def test_a_subclass_is_kept(a):
    class Tagged(torch.Tensor):
        pass

    result = qrjit.geqrf(a.as_subclass(Tagged))
    assert type(result.a) is Tagged
    assert_factors(a, result)


def test_meta_tensors_get_shapes_only():
    qrjit.geqrf(tensor(2, 9, 4))
    h, tau = qrjit.geqrf(torch.empty(3, 9, 4, device="meta")[1:])
    assert (h.is_meta, h.shape, h.stride(), tau.shape) == (True, (2, 9, 4), (36, 1, 9), (2, 4))

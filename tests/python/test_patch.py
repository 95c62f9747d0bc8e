"""qrjit.patch_torch."""

import threading
import warnings

import pytest
import torch
from torch.linalg import qr as bound_early

import qrjit
from qrjit._torch import stand_ins
from support import assert_factors, assert_qr, assert_same, run_python, tensor


def dispatcher():
    names = ("linalg_qr", "geqrf", "linalg_householder_product", "ormqr", "linalg_lstsq.out")
    return [torch._C._dispatch_dump(f"aten::{name}") for name in names]


@pytest.fixture(autouse=True)
def _leaves_torch_as_it_was():
    if not hasattr(torch.library, "get_kernel"):
        qrjit.patch_torch().undo()  # The detours stay registered.
    before = dispatcher()
    yield
    assert dispatcher() == before


def calls(device, dtype=torch.float32):
    """For each function: its arguments, its keywords, and the types of its outputs."""
    a, b = tensor(2, 5, 3, device=device), tensor(2, 5, 4, device=device, seed=1)
    if dtype.is_complex:
        a, b = torch.complex(a, b[..., :3]), torch.complex(b, b.flip(-1)).conj()
    h, tau = torch.geqrf(a)
    real = dtype.to_real()
    return {
        "linalg.qr": (torch.linalg.qr, (a,), {"mode": "complete"}, [dtype] * 2),
        "geqrf": (torch.geqrf, (a,), {}, [dtype] * 2),
        "linalg.householder_product": (torch.linalg.householder_product, (h, tau), {}, [dtype]),
        "ormqr": (torch.ormqr, (h, tau, b), {"transpose": True}, [dtype]),
        "linalg.lstsq": (torch.linalg.lstsq, (a, b), {"driver": "gels"}, [dtype, real, torch.int64, real]),
    }


NAMES = list(calls("cpu"))


def reaction(function, *arguments, **keywords):
    """What a caller can see, apart from values."""
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        try:
            result = function(*arguments, **keywords)
        except Exception as error:
            return type(error), str(error).splitlines()[0]
    tensors = [result] if isinstance(result, torch.Tensor) else result
    return [(t.shape, t.dtype) for t in tensors], {(w.category, str(w.message)[:50]) for w in seen}


def as_out(tensors):
    return tensors[0] if len(tensors) == 1 else tuple(tensors)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.complex64])
def test_each_function_is_taken_with_and_without_out(device, dtype, name):
    function, arguments, keywords, types = calls(device, dtype)[name]
    expected = function(*arguments, **keywords)
    out = as_out([torch.empty(0, dtype=its, device=device) for its in types])
    with qrjit.patch_torch() as patch:
        results = [function(*arguments, **keywords), function(*arguments, **keywords), out]
        for _ in range(2):
            function(*arguments, **keywords, out=out)
    function(*arguments, **keywords)
    assert (patch.report().taken, patch.report().passed_on) == ({name: 4}, {})
    for result in results:
        torch.testing.assert_close(result, expected, check_stride=name != "linalg.lstsq")


def test_it_reaches_early_names_methods_and_pytorchs_own_code(device):
    a = tensor(5, 3, device=device)
    with qrjit.patch_torch() as patch:
        assert_same(bound_early(a), qrjit.qr(a))
        h, tau = a.geqrf()
        assert_same((h, tau), qrjit.geqrf(a))
        assert_same([h.orgqr(tau)], [qrjit.householder_product(h, tau)])  # An alias in C++.
        with torch.inference_mode():
            assert_qr(a, bound_early(a))
        torch.nn.init.orthogonal_(a)
    assert patch.report().taken == {"linalg.qr": 3, "geqrf": 1, "linalg.householder_product": 1}


def test_the_report_says_why_calls_were_passed_on(monkeypatch):
    a = tensor(5, 3)
    with qrjit.patch_torch() as patch:
        assert str(patch.report()) == "no calls"
        torch.linalg.qr(a)
        for _ in range(2):
            torch.linalg.lstsq(a, a)
        torch.linalg.lstsq(a.mT, a.mT, driver="gels")
        monkeypatch.delenv("QRJIT_DEVICE")
        assert_factors(a, torch.geqrf(a))
    assert str(patch.report()).splitlines() == [
        "geqrf: 1 passed on: the tensor is not on a GPU",
        "linalg.lstsq: 1 passed on: the system is wide",
        "linalg.lstsq: 2 passed on: the driver is gelsy",
        "linalg.qr: 1 taken",
    ]


def test_a_call_that_qrjit_fails_at_goes_to_torch(tmp_path):
    source = """
        import torch, qrjit
        from support import assert_qr, tensor

        with qrjit.patch_torch() as patch:
            assert_qr(tensor(5, 3), torch.linalg.qr(tensor(5, 3)))
        print(patch.report())
    """
    printed = run_python(source, QRJIT_NO_COMPILE="1", QRJIT_CACHE_DIR=str(tmp_path), PYTHONWARNINGS="error")
    assert "linalg.qr: 1 passed on" in printed
    assert "QRJIT_NO_COMPILE" in printed


SPOILERS = {
    "a vector": lambda t: t.reshape(-1)[:5],
    "one more dimension": lambda t: t[None],
    "one matrix": lambda t: t[0],
    "transposed": lambda t: t.mT,
    "no batch": lambda t: t[:0],
    "no columns": lambda t: t[..., :0],
    "zeros": torch.zeros_like,
    "float64": lambda t: t.double(),
    "integers": lambda t: t.int(),
    "sparse": lambda t: t.to_sparse(),
    "meta": lambda t: t.to("meta"),
}


@pytest.mark.parametrize("name", NAMES)
def test_odd_input_gets_pytorchs_shapes_or_its_exception(device, name):
    function, arguments, keywords, _ = calls(device)[name]
    for how, spoil in SPOILERS.items():
        for index in range(len(arguments)):
            if (name, how) == ("geqrf", "meta"):
                continue  # Only the patch has a kernel for it.
            spoiled = [spoil(t) if i == index else t for i, t in enumerate(arguments)]
            expected = reaction(function, *spoiled, **keywords)
            with qrjit.patch_torch():
                assert reaction(function, *spoiled, **keywords) == expected, (how, index)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    "first",
    [(0, torch.int32), (0, torch.float64), ((4, 4), torch.float32)],
    ids=["integers", "wider", "resized"],
)
def test_an_odd_out_gets_pytorchs_warning_or_its_exception(device, name, first):
    function, arguments, keywords, types = calls(device)[name]

    def react():
        kinds = [first, *((0, dtype) for dtype in types[1:])]
        out = as_out([torch.empty(shape, dtype=dtype, device=device) for shape, dtype in kinds])
        return reaction(function, *arguments, **keywords, out=out)

    expected = react()
    with qrjit.patch_torch():
        assert react() == expected


def test_16_bits_are_factored_and_differentiated_in_float32(device):
    narrow = tensor(5, 3, device=device).bfloat16().requires_grad_()
    wide = narrow.detach().float().requires_grad_()
    with qrjit.patch_torch():
        assert_factors(wide, torch.geqrf(narrow))
        for x in (narrow, wide):
            torch.linalg.qr(x).Q.sum().backward()
        with torch.inference_mode():
            torch.testing.assert_close(torch.linalg.qr(narrow), qrjit.qr(narrow))
    torch.testing.assert_close(narrow.grad, wide.grad.bfloat16())


def test_16_bits_are_differentiated_when_compiled_after_an_unpatched_trace(device):
    def gradient(dtype):
        a = tensor(5, 3, device=device).bfloat16().to(dtype).requires_grad_()
        compiled = torch.compile(lambda x: torch.linalg.qr(x).Q, fullgraph=True, backend="aot_eager")
        return torch.autograd.grad(compiled(a).sum(), a)[0]

    expected = gradient(torch.float32)
    with qrjit.patch_torch():
        torch.testing.assert_close(gradient(torch.bfloat16), expected.bfloat16())


def test_the_orthogonal_parametrizations_backward_pass_does_not_grow_with_its_width(device):
    def step(columns):
        torch.manual_seed(0)
        layer = torch.nn.Linear(columns, 9, bias=False, device=device, dtype=torch.float64)
        torch.nn.utils.parametrizations.orthogonal(layer)
        (parameter,) = layer.parameters()
        parameter.data += tensor(9, columns, device=device).tril(-1)
        value = layer.weight.sin().sum()
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
            value.backward()
        return parameter.grad, sum(event.name == "aten::matmul" for event in profile.events())

    expected, theirs = step(8)
    with qrjit.patch_torch():
        (_, narrow), (gradient, wide) = step(3), step(8)
    torch.testing.assert_close(gradient, expected)
    assert 0 < narrow == wide < theirs


@pytest.mark.gpu
def test_an_old_gpu_goes_to_torch(monkeypatch):
    monkeypatch.setattr(stand_ins, "_is_recent", lambda _: False)
    with qrjit.patch_torch() as patch:
        torch.geqrf(tensor(5, 3, device="cuda"))
    assert "sm_80" in str(patch.report())


def test_patches_are_undone_in_any_order_and_after_an_error():
    a = tensor(2, 5, 3)
    first, second = qrjit.patch_torch(), qrjit.patch_torch()
    for _ in range(2):
        torch.geqrf(a)
        first.undo()
    with pytest.raises(KeyError), second:
        raise KeyError
    assert (first.report().taken, second.report().taken) == ({"geqrf": 1}, {"geqrf": 2})


def test_a_patch_on_every_step_neither_warns_nor_repeats_other_warnings():
    qrjit.patch_torch().undo()
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("default")
        for _ in range(3):
            with qrjit.patch_torch():
                warnings.warn("once", stacklevel=1)
    assert [str(warning.message) for warning in seen] == ["once"]


def test_patches_may_come_and_go_while_other_threads_call():
    a = tensor(5, 3)
    expected, results, done = torch.linalg.qr(a), [], threading.Event()

    def work():
        while not done.is_set() or len(results) < 50:
            results.append(torch.linalg.qr(a))

    threads = [threading.Thread(target=work) for _ in range(2)]
    for thread in threads:
        thread.start()
    for _ in range(20):
        with qrjit.patch_torch():
            torch.linalg.qr(a)
    done.set()
    for thread in threads:
        thread.join()
    torch.testing.assert_close(results[-50:], [expected] * 50)


def factor(x):
    return torch.linalg.qr(x), torch.geqrf(x)


def test_one_compiled_function_follows_the_patch(device):
    a = tensor(2, 5, 3, device=device)
    compiled = torch.compile(factor, fullgraph=True, dynamic=True, options={"cpp.vec_isa_ok": False})
    with qrjit.patch_torch():
        compiled(a)
    with torch.compiler.set_stance("fail_on_recompile"):
        with qrjit.patch_torch() as patch:
            q_r, h_tau = compiled(a)
        compiled(a)
    assert_qr(a, q_r)
    assert_factors(a, h_tau)
    assert patch.report().taken == {"linalg.qr": 1, "geqrf": 1}


@pytest.mark.filterwarnings("ignore")  # torch.jit is deprecated.
def test_torchscript(device):
    a = tensor(2, 5, 3, device=device)
    with qrjit.patch_torch() as patch:
        assert_qr(a, torch.jit.script(factor)(a)[0])
    assert patch.report().taken == {"linalg.qr": 1, "geqrf": 1}


def test_all_this_holds_without_get_kernel_as_before_pytorch_2_9():
    run_python(f"""
        import pytest, torch
        vars(torch.library).pop("get_kernel", None)
        raise SystemExit(pytest.main([{__file__!r}, "-q", "-k", "not without_get_kernel"]))
    """)

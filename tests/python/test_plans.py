"""Looking at, pinning, sweeping and keeping plans."""

import numpy as np
import pytest
import torch

import qrjit
from support import assert_factors, normal, run_python, tensor


@pytest.fixture
def gpu(device):
    return 0 if device == "cuda" else None


def test_both_ways_to_write_a_shape_name_one_plan(gpu):
    info = qrjit.plan("6x8", device=gpu)
    assert info == qrjit.plan((2, 3, 8, 8), device=gpu) == qrjit.plan("6 X 8 X 8", device=gpu)
    assert info.source in ("shipped", "rule")


@pytest.mark.parametrize(
    ("shape", "error", "message"),
    [
        ("big", ValueError, "big"),
        ((8,), ValueError, "2 dimensions"),
        ((-2, -1, 8, 8), ValueError, "negative"),
        (8, TypeError, "a shape is"),
    ],
)
def test_bad_shapes(shape, error, message):
    with pytest.raises(error, match=message):
        qrjit.plan(shape)


def test_pins_and_the_range_reach_warm_calls_and_can_be_undone(device, gpu, tmp_path):
    config = qrjit.plan("5x8", device=gpu).config
    run_python(
        f"""
        import qrjit
        from support import assert_factors, tensor

        a = tensor(5, 8, 8, device="{device}")
        qrjit.geqrf(a)
        qrjit.pin(a.shape, "{config}", device={gpu})
        assert_factors(a, qrjit.geqrf(a))
        qrjit.pin(a.shape, None)
        assert qrjit.set_range("full") == "default"
        assert_factors(a, qrjit.geqrf(a))
        assert qrjit.set_range("default") == "full"
        """,
        QRJIT_RECORD=str(tmp_path / "record"),
    )
    recorded = [line for line in (tmp_path / "record").read_text().splitlines() if line.startswith("5x8")]
    assert recorded == ["5x8", f"5x8 config={config}", "5x8 range=full"]


@pytest.mark.parametrize(
    ("pinned", "reached"),
    [
        ({}, {"geqrf", "col", "qr"}),
        ({"operation": "qr"}, {"qr"}),
        ({"operation": "geqrf", "layout": "col"}, {"col"}),
        ({"dtype": np.float64}, {"float64"}),
        ({"operation": "householder_product"}, {"householder_product"}),
    ],
)
def test_a_pin_is_for_its_own_operation_type_and_layout(pinned, reached):
    others = {name: {"operation": name} for name in ("geqrf", "qr", "householder_product")}
    others |= {"col": {"layout": "col"}, "float64": {"dtype": torch.float64}}
    qrjit.pin("5x8", qrjit.plan("5x8", **pinned).config, **pinned)
    try:
        assert {name for name, of in others.items() if qrjit.plan("5x8", **of).source == "pinned"} == reached
    finally:
        qrjit.pin("5x8", None, **pinned)
    assert qrjit.plan("5x8", **pinned).source != "pinned"


GENERAL = [{"dtype": torch.complex64}, {"pivoting": True}, {"operation": "lstsq"}]


def sources():
    return [qrjit.plan((2, 3, 5), **options).source for options in [{}, *GENERAL]]


def test_a_pin_with_pivoting_is_for_nothing_else():
    qrjit.pin((2, 3, 5), "general", pivoting=True)
    try:
        assert [source == "pinned" for source in sources()] == [False, False, True, False]
    finally:
        qrjit.pin((2, 3, 5), None, pivoting=True)


def test_warming_and_sweeping_take_complex_types_and_pivoting():
    options = {"operation": "geqrf", "dtype": np.complex64, "pivoting": True}
    assert qrjit.warm(["3x2"], gpus=["sm_80"], **options) > 0
    assert qrjit.warm(["3x2 type=c64 pivoting=1"], operation="geqrf", gpus=["sm_80"]) == 0
    (result,) = qrjit.sweep(["3x2"], max_candidates=1, **options)
    info = qrjit.plan("3x2", **options)
    assert (info.config, info.source) == (result.best_config, "tuned")
    assert info.config.startswith("registers:")


def test_text_may_say_what_the_keywords_say():
    qrjit.pin("5x8 op=qr type=f64", qrjit.plan("5x8 op=qr type=f64").config)
    try:
        assert qrjit.plan((5, 8, 8), operation="qr", dtype=normal(1).astype(float).dtype).source == "pinned"
        assert qrjit.plan((5, 8, 8), dtype="float64").source != "pinned"
    finally:
        qrjit.pin("5x8 op=qr type=f64", None)


@pytest.mark.parametrize("keyword", ["operation", "dtype", "layout"])
def test_bad_keywords(keyword):
    with pytest.raises(ValueError, match=f"{keyword} must be one of .* 'other'"):
        qrjit.plan("5x8", **{keyword: "other"})
    with pytest.raises(ValueError, match="unknown range 'other'"):
        qrjit.set_range("other")


def test_warming_compiles_each_kernel_once():
    assert qrjit.warm(["3x4"], dtype="float64", gpus=["sm_80"]) == 2
    assert qrjit.warm([(3, 4, 4)], operation="qr", dtype="float64", gpus=["A100"]) == 0
    with pytest.raises(TypeError, match="list of gpus"):
        qrjit.warm(["3x4"], gpus="A100")


def test_a_bad_pin_changes_nothing():
    before = qrjit.plan("5x8")
    with pytest.raises(ValueError, match="nonsense"):
        qrjit.pin("5x8", "nonsense:width=1")
    assert qrjit.plan("5x8") == before


def test_a_sweep_reports_its_candidates_and_its_winner_is_used(device, gpu):
    qrjit.plan("7x8", device=gpu)
    seen = []
    (result,) = qrjit.sweep(
        ["7x8"], max_candidates=2, device=gpu, on_candidate=lambda *told: seen.append(told)
    )
    assert (result.shape, result.complete) == ("7x8", True)
    assert {(shape, told.config) for shape, told in seen} == {("7x8", c.config) for c in result.candidates}
    assert qrjit.Candidate(result.best_config, "timed", result.best_microseconds) in result.candidates
    info = qrjit.plan("7x8", device=gpu)
    assert (info.config, info.source) == (result.best_config, "tuned")
    a = tensor(7, 8, 8, device=device)
    assert_factors(a, qrjit.geqrf(a))


def test_a_sweep_can_be_interrupted():
    def interrupt(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        qrjit.sweep([(9, 8, 8)], max_candidates=2, on_candidate=interrupt)


def test_bad_sweeps():
    with pytest.raises(TypeError, match="list of shapes"):
        qrjit.sweep("7x8")
    with pytest.raises(ValueError, match="budget_seconds must be positive"):
        qrjit.sweep(["7x8"], budget_seconds=0)


@pytest.mark.gpu
def test_calls_follow_contexts_that_come_and_go():
    run_python("""
        import ctypes, numpy, qrjit
        from qrjit._plans import plans
        from qrjit._problem import Addresses, Problem
        from support import assert_factors, normal, tensor

        def call(name, *arguments):
            assert getattr(ctypes.CDLL("libcuda.so.1"), name)(*arguments) == 0, name

        call("cuInit", 0)
        for seed in range(3):
            context, memory = ctypes.c_void_p(), ctypes.c_void_p()
            call("cuCtxCreate_v2", ctypes.byref(context), 0, 0)
            call("cuMemAllocHost_v2", ctypes.byref(memory), ctypes.c_size_t(3 * 256))
            floats = ctypes.cast(memory, ctypes.POINTER(ctypes.c_float))
            a, h, tau = numpy.ctypeslib.as_array(floats, (3, 8, 8))
            a[...] = normal(8, 8, seed=seed)
            addresses = Addresses(*(x.ctypes.data for x in (a, h, tau)))
            plans.get(0, Problem.of(a.shape, "float32")).execute(addresses, 0, 0)
            call("cuCtxSynchronize")
            assert_factors(a, (h.T, tau[0]))
            call("cuCtxDestroy_v2", context)
        plans.retire_all()
        a = tensor(8, 8, device="cuda")
        assert_factors(a, qrjit.geqrf(a))
    """)


def test_warming_up_to_a_size_serves_every_smaller_tensor(tmp_path):
    source = """
        import itertools, torch, qrjit
        qrjit.warm([(4, 3)], operation="qr", dtype="float64", up_to=True)
        for batch, m, n in itertools.product([(), (70,)], [1, 2, 4], [1, 3]):
            a = torch.randn(*batch, m, n, dtype=torch.float64)
            q, r = qrjit.qr(a)
            torch.testing.assert_close(q @ r, a)
    """
    variables = {"QRJIT_NO_COMPILE": "1", "QRJIT_CACHE_DIR": str(tmp_path)}
    run_python(source, QRJIT_DEVICE="sim", **variables)

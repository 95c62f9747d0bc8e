"""JAX's transformations, sharding and `patch_jax`."""

import re
import runpy

import numpy as np
import pytest

import qrjit
from jax_support import (
    TALL,
    WIDE,
    array,
    assert_close,
    assert_derivatives,
    custom_calls,
    every_operation,
    factors,
    flat,
    product,
    sharded,
)
from support import EXAMPLES, assert_factors, assert_qr, assert_same, run_python

jax = pytest.importorskip("jax")
jnp, P = jax.numpy, jax.sharding.PartitionSpec
qr_bound_early = jnp.linalg.qr
pytest.importorskip("jax.scipy.linalg")

pytestmark = pytest.mark.usefixtures("strict_jax")


def test_jit_scan_and_vmap_give_what_plain_calls_give():
    a, b = array(*TALL), array(2, 9, 3, seed=1)
    expected = every_operation(a, b)
    assert_same(jax.jit(every_operation)(a, b), expected)
    assert_same(jax.vmap(every_operation, (1, 0))(a.swapaxes(0, 1), b), expected)
    assert_close(jax.lax.scan(lambda _, x: (None, every_operation(*x)), None, (a, b))[1], expected)
    shared = jax.vmap(every_operation, (None, 0))(a[0], b)
    assert_close(shared, every_operation(jnp.stack([a[0], a[0]]), b))


def test_nested_vmaps_are_one_batch():
    assert custom_calls(jax.vmap(jax.vmap(qrjit.qr)), array(3, *TALL)) == [("qrjit_planned", "f32[3,2,9,4]")]


def test_a_loop_of_calls_with_workspaces_sees_new_data_each_time():
    """On a GPU its body is long enough to become a command buffer."""

    @jax.jit
    def factor_each(inputs):
        return jax.lax.map(lambda a: [qrjit.qr(scale * a) for scale in (1, 2, 4, 8)], inputs)

    for seed in range(2):
        inputs = array(2, 1, 70, 70, seed=seed)
        results = factor_each(inputs)
        assert_qr(inputs, results[0])
        assert_qr(8 * inputs, results[3])


def test_input_that_is_still_being_computed(device):
    @jax.jit
    def slowly(a, ballast):
        return a + jax.lax.fori_loop(0, 30, lambda _, x: jnp.tanh(x @ x), ballast)[0, 0]

    ballast = jnp.ones((4096, 4096) if device == "cuda" else (128, 128), np.float32)
    a = slowly(array(*TALL), ballast)
    assert_factors(a, qrjit.geqrf(a))


DIFFERENTIATED = {
    "geqrf, tall": (qrjit.geqrf, [TALL]),
    "geqrf, wide": (qrjit.geqrf, [WIDE]),
    "qr, tall": (factors("reduced"), [TALL]),
    "qr, wide": (factors("reduced"), [WIDE]),
    "qr, complete and positive": (factors("complete", True), [TALL]),
    "qr, R alone": (factors("r"), [TALL]),
    "householder_product": (qrjit.householder_product, [TALL, (2, 3)]),
    "ormqr": (product(), [TALL, (2, 4), (2, 9, 3)]),
    "ormqr, on the right": (product(left=False), [TALL, (2, 4), (2, 3, 9)]),
    "lstsq": (lambda a, b: qrjit.lstsq(a, b)[:2], [TALL, (2, 9, 3)]),
}


@pytest.mark.parametrize("name", DIFFERENTIATED)
def test_derivatives(name):
    assert_derivatives(*DIFFERENTIATED[name])


def test_second_derivatives():
    def loss(a, b):
        return jnp.sin(flat(every_operation(a, b))).sum()

    assert_derivatives(jax.grad(loss), [TALL, (2, 9, 3)])


@pytest.mark.parametrize("shape", [(2, 3, 0), (2, 0, 3), (0, 3, 2), (1, 1)], ids=str)
def test_derivatives_with_nothing_to_reflect(shape):
    a = jnp.ones(shape, np.float32)
    gradient = jax.jit(jax.grad(lambda x: flat([qrjit.geqrf(x), qrjit.qr(x, "complete")]).sum()))(a)
    assert_same([gradient], [2 * a])


def gradient_of_every_operation(a, b):
    return jax.grad(lambda x: sum(jnp.sin(y).sum() for y in every_operation(x, b)))(a)


@pytest.mark.parametrize("kind", ["Auto", "Explicit"])
def test_a_sharded_batch_stays_sharded(device, kind):
    mesh, inputs, (a, b) = sharded(device, kind)
    expected = every_operation(*map(jnp.asarray, inputs)), jax.jit(gradient_of_every_operation)(*inputs)
    with jax.set_mesh(mesh):
        compiled = (
            jax.jit(lambda a, b: (every_operation(a, b), gradient_of_every_operation(a, b)))
            .lower(a, b)
            .compile()
        )
        results = compiled(a, b), qrjit.qr(a)
    assert "all-gather" not in compiled.as_text()
    assert all(x.addressable_shards[0].data.shape[0] == 2 for x in jax.tree.leaves(results))
    assert_close(results[0], expected)


def test_sharded_matrices_are_gathered(device):
    mesh, inputs, _ = sharded(device, "Auto")
    a = jax.device_put(inputs[0], jax.NamedSharding(mesh, P(None, None, "batch")))
    assert_qr(a, jax.jit(qrjit.qr)(a))


def test_shard_map(device):
    mesh, (a, b), _ = sharded(device, "Auto")

    def on_a_shard(a, b):
        return every_operation(a, b), gradient_of_every_operation(a, b)

    mapped = jax.shard_map(on_a_shard, mesh=mesh, in_specs=(P("batch"), P()), out_specs=P("batch"))
    assert_close(jax.jit(mapped)(a, b[:2]), jax.jit(on_a_shard)(a, np.concatenate([b[:2], b[:2]])))
    assert {target for target, _ in custom_calls(mapped, a, b[:2])} == {"qrjit_planned"}


def test_an_exported_function_takes_any_batch():
    """This is also the one way to an open call with a single device."""
    allowed = [jax.export.DisabledSafetyCheck.custom_call("qrjit_open")]
    shape = jax.ShapeDtypeStruct(jax.export.symbolic_shape("b, 70, 70"), np.float32)
    platform = "cuda" if array(1).device.platform == "gpu" else "cpu"
    function = jax.jit(lambda a: tuple(qrjit.qr(a)))
    exported = jax.export.export(function, platforms=[platform], disabled_checks=allowed)(shape)
    assert_qr(array(1, 70, 70), exported.call(array(1, 70, 70)))


def test_a_pin_reaches_a_function_that_has_been_compiled(device):
    a, function, gpu = array(*TALL), jax.jit(qrjit.geqrf), 0 if device == "cuda" else None
    function(a)
    other = "registers" if qrjit.plan(TALL, device=gpu).config.startswith("strip") else "strip"
    assert f"{other}:" not in function.lower(a).as_text()
    qrjit.pin(TALL, other, device=gpu)
    try:
        assert f"{other}:" in function.lower(a).as_text()
        assert_factors(a, function(a))
    finally:
        qrjit.pin(TALL, None)


def test_nothing_can_be_written_to():
    a = array(*TALL)
    with pytest.raises(TypeError, match="immutable"):
        qrjit.qr(a, out=qrjit.qr(a))


def test_an_older_jax_gets_concrete_calls_only(monkeypatch):
    monkeypatch.setattr(jax, "__version_info__", (0, 9, 2))
    assert_qr(array(*TALL), qrjit.qr(array(*TALL)))
    with pytest.raises(TypeError, match=r"need JAX 0\.10"):
        jax.jit(lambda a: qrjit.qr(a))(array(*TALL))


def test_the_simulator_is_never_a_silent_fallback():
    source = """
        import jax, qrjit
        a = jax.device_put(jax.numpy.eye(4), jax.devices("cpu")[0])
        try:
            jax.jit(qrjit.qr)(a)
        except ValueError as error:
            print(error)
        with qrjit.patch_jax():
            assert "qrjit_planned" not in jax.jit(jax.numpy.linalg.qr).lower(a).as_text()
    """
    assert "Move it to a GPU, or set QRJIT_DEVICE=sim" in run_python(source, QRJIT_DEVICE=None)


def jax_s_own(a):
    h, tau = qr_bound_early(a, "raw")
    reflected = (
        jax.lax.linalg.ormqr(h.mT, tau, a, transpose=True),
        jax.lax.linalg.householder_product(h.mT, tau),
    )
    modes = [qr_bound_early(a, mode) for mode in ("reduced", "complete", "r")]
    gradient = jax.grad(lambda x: jnp.sin(qr_bound_early(x, "r")).real.sum())(a)
    return h, tau, reflected, modes, jax.scipy.linalg.qr(2 * a, mode="r"), gradient


@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
def test_the_patch_reaches_compiled_functions_and_can_be_undone(dtype):
    a, function = array(*TALL, dtype=dtype), jax.jit(jax_s_own)
    with jax.default_matmul_precision("highest"):
        expected, before = function(a), custom_calls(function, a)
        first, second = qrjit.patch_jax(), qrjit.patch_jax()
        first.undo()
        first.undo()
        with second:
            assert {target for target, _ in custom_calls(function, a)} == {"qrjit_planned"}
            assert_close(function(a), expected)
            assert_same(qr_bound_early(a), qrjit.qr(a))
        assert custom_calls(function, a) == before


@pytest.mark.parametrize("kind", ["Auto", "Explicit", "shard_map"])
def test_the_patch_keeps_a_batch_sharded(device, kind):
    def both(a):
        return jnp.linalg.qr(a), jax.scipy.linalg.qr(2 * a, mode="r")

    mesh, inputs, (a, _) = sharded(device, "Auto" if kind == "shard_map" else kind)
    expected = jax.jit(both)(inputs[0])
    function = jax.shard_map(both, in_specs=P("batch"), out_specs=P("batch")) if kind == "shard_map" else both
    with qrjit.patch_jax(), jax.set_mesh(mesh):
        assert [first for target, first in custom_calls(function, a) if "qrjit" in target] in (
            ["f32[2,9,4]", "f32[2,4,4]"],
            ["f32[2,4,4]", "f32[2,9,4]"],
        )
        assert_close(jax.jit(function)(a), expected)


def test_the_patch_forms_no_q_that_is_not_used():
    def r_alone(a):
        return jax.lax.map(lambda x: jnp.linalg.qr(x)[1], a)

    with qrjit.patch_jax():
        assert custom_calls(r_alone, array(3, *TALL)) == [("qrjit_planned", "f32[2,4,4]")]


def test_the_patch_passes_on_what_it_does_not_cover():
    def others(a):
        return jax.scipy.linalg.qr(a, mode="r", pivoting=True)

    a = array(*TALL)
    expected = jax.jit(others)(a)
    with qrjit.patch_jax():
        assert_same(jax.tree.leaves(jax.jit(others)(a)), jax.tree.leaves(expected))
        exported = jax.export.export(jax.jit(lambda x: jnp.linalg.qr(x, "r")))(a)
        assert "qrjit_" not in re.sub(r"loc\(.*", "", exported.mlir_module())


def test_the_kalman_example_agrees_with_the_textbook_filter():
    example = runpy.run_path(str(EXAMPLES / "kalman_filter.py"))
    models, observations = example["make_problem"](series=2, steps=3, states=3, outputs=2)
    with qrjit.patch_jax():
        means, _ = example["filter_all"](models, observations)
    for f, h, q, r, ys, found in zip(*map(np.float64, (*models, observations)), means, strict=True):
        mean, covariance = np.zeros(3), np.eye(3)
        for y in ys:
            mean, covariance = f @ mean, f @ covariance @ f.T + q.T @ q
            gain = covariance @ h.T @ np.linalg.inv(h @ covariance @ h.T + r.T @ r)
            mean, covariance = mean + gain @ (y - h @ mean), covariance - gain @ h @ covariance
        np.testing.assert_allclose(found, mean, atol=1e-5)

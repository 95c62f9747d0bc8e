import os

import pytest
import torch

# Host arrays go to the simulator. Arrays on a GPU still run there, so one process tests both.
os.environ["QRJIT_DEVICE"] = "sim"
os.environ["JAX_NUM_CPU_DEVICES"] = "2"  # To shard over.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("no GPU")


@pytest.fixture(autouse=True, scope="session")
def _own_cache(tmp_path_factory):
    """Keeps the user's kernels and tuning out of the tests, and the tests' out of theirs."""
    os.environ["QRJIT_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(
    params=["torch-cpu", "numpy", *(pytest.param(n, marks=pytest.mark.gpu) for n in ("torch-cuda", "cupy"))]
)
def make(request):
    """Makes an array of PyTorch or of a DLPack library from one of NumPy's."""
    name, _, place = request.param.partition("-")
    return (lambda a: torch.from_numpy(a).to(place)) if place else pytest.importorskip(name).asarray


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture
def strict_jax(device):
    """JAX on the device, with 64-bit types and no silent promotion of ranks."""
    import jax

    with jax.default_device(jax.devices(device)[0]), jax.numpy_rank_promotion("raise"), jax.enable_x64():
        yield

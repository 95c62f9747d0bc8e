"""What each process of test_distributed.py does."""

import datetime
import tempfile
from unittest import mock

import pytest
import torch
import torch.distributed as dist
from torch.autograd import forward_ad
from torch.distributed.tensor import Replicate, Shard, distribute_tensor, init_device_mesh

import qrjit
from qrjit._torch import sharing
from support import LIMIT_EPS, assert_qr, tensor, typed

RANKS = 3


def check_list(rank, device):
    shapes = [(8, 8), (5, 3), (8, 8), (0, 3), (2, 3, 5), (8, 8)]
    tensors = [tensor(*shape, device=device, seed=seed) for seed, shape in enumerate(shapes)]
    tensors += [tensors[1].double(), tensors[1] * (1 + 2j), tensors[1].bfloat16()]
    with mock.patch.object(sharing, "qr_list", wraps=sharing.qr_list) as local:
        results = qrjit.distributed.qr_list(tensors)
    for a, result in zip(tensors[:-1], results, strict=False):
        assert_qr(a, result)
    torch.testing.assert_close(results[-1], qrjit.qr(tensors[-1]))
    bits = [factor.cdouble().cpu().numpy().tobytes() for result in results for factor in result]
    reports = [None] * RANKS
    dist.all_gather_object(reports, (bits, len(local.call_args.args[0])))
    assert all(theirs == bits for theirs, _ in reports)
    assert sum(count for _, count in reports) == len(tensors)
    assert all(count > 0 for _, count in reports)

    # Ranks whose copies have drifted apart still agree, and one of them has nothing to do.
    pair = dist.new_group([1, 2])
    if rank == 0:
        with pytest.raises(ValueError, match="not in the group"):
            qrjit.distributed.qr_list(tensors, pair)
    else:
        ((q, r),) = qrjit.distributed.qr_list([tensors[1] * rank], pair, "r", positive=True)
        assert q.shape == (0,)
        torch.testing.assert_close(r.cpu(), torch.linalg.cholesky((tensors[1].mT @ tensors[1]).cpu()).mT)

    with pytest.raises(ValueError, match="ranks 0 and 2 of the group differ"):
        qrjit.distributed.qr_list([tensors[1 if rank == 2 else 0]])
    with pytest.raises(TypeError if rank == 1 else qrjit.Error, match=r"item 0 of the list.*int32"):
        qrjit.distributed.qr_list([tensors[0].int() if rank == 1 else tensors[0]])
    with pytest.raises(ValueError, match="no gradients"):
        qrjit.distributed.qr_list([tensors[0].clone().requires_grad_()])
    assert qrjit.distributed.qr_list([]) == []


def gathered(value, group=None):
    values = [None] * dist.get_world_size(group)
    dist.all_gather_object(values, value, group)
    return values


def tall_qr(a, rows, group=None, **options):
    """All of Q, and the R that the ranks agree on."""
    q, r = qrjit.distributed.qr(a.split(rows, -2)[dist.get_rank(group)], group, **options)
    qs, rs = zip(*gathered((q.cpu(), r.cpu()), group), strict=True)
    assert all(torch.equal(other, rs[0]) for other in rs)
    return q if options.get("mode") == "r" else torch.cat(qs, -2), rs[0]


def check_tall(rank, device):
    a = tensor(10, 3, device=device)
    dependent = a[:, :1] * torch.tensor([1.0, 0.0, 2.0], device=device)
    for rows in ([5, 0, 5, 0], [0, 1, 8, 1]):
        assert_qr(a, tall_qr(a, rows))
        assert_qr(dependent, tall_qr(dependent, rows))

    waves = torch.from_numpy(typed("complex64", 10, 3)).to(device).conj()
    assert_qr(waves, tall_qr(waves, [5, 0, 5, 0]))

    # Small rows keep their digits, although the large ones come last.
    graded = a * torch.tensor([1e-12] * 8 + [1.0, 1e12], device=device)[:, None]
    q, r = tall_qr(graded, [0, 8, 1, 1])
    errors = (q.double() @ r.double() - graded.cpu()).norm(dim=1) / graded.cpu().double().norm(dim=1)
    assert errors.max() <= LIMIT_EPS * torch.finfo().eps

    # With fewer rows in all than columns, the factors are padded with zeros.
    q, r = tall_qr(a[:2], [0, 1, 0, 1])
    assert_qr(a[:2], (q[:, :2], r[:2]))
    assert not q[:, 2:].any()
    assert not r[2:].any()

    for members, rows in (([1, 3], [5, 5]), ([0, 2, 3], [5, 0, 5])):
        group = dist.new_group(members)
        if rank in members:
            batch = tensor(2, 10, 3, device=device).double()
            assert_qr(batch, tall_qr(batch, rows, group))
            q, r = tall_qr(a, rows, group, mode="r", positive=True)
            assert q.shape == (0,)
            torch.testing.assert_close(r, torch.linalg.cholesky((a.mT @ a).cpu()).mT)
    assert [t.dtype for t in tall_qr(a.bfloat16(), [5, 0, 5, 0])] == [torch.bfloat16] * 2
    assert [t.shape for t in tall_qr(a[:, :0], [5, 0, 5, 0])] == [(10, 0), (0, 0)]

    with pytest.raises(ValueError, match="no complete Q"):
        qrjit.distributed.qr(a, mode="complete")
    with pytest.raises(ValueError, match="no gradients"):
        qrjit.distributed.qr(a.clone().requires_grad_())
    with forward_ad.dual_level(), pytest.raises(ValueError, match="no forward-mode"):
        qrjit.distributed.qr(forward_ad.make_dual(a, a))
    if device == "cpu":  # DTensor needs collectives that gloo lacks on a GPU.
        check_dtensors(a)


def check_dtensors(a):
    line, square = init_device_mesh("cpu", (4,)), init_device_mesh("cpu", (2, 2))
    for whole, mesh, placements in (
        (a, square, (Replicate(), Shard(0))),
        (a[:3], line, (Shard(0),)),
        (a[:2], line, (Shard(0),)),
    ):
        q, r = qrjit.distributed.qr(distribute_tensor(whole, mesh, placements))
        assert q.placements == placements
        assert_qr(whole, (q.full_tensor(), r.to_local()))
        torch.testing.assert_close((q @ r).full_tensor(), whole)
    with pytest.raises(ValueError, match=r"must have Shard\(0\)"):
        qrjit.distributed.qr(distribute_tensor(a, line, [Shard(1)]))


def run_rank(rank, check, ranks, folder, device):
    timeout = datetime.timedelta(seconds=300)
    dist.init_process_group("gloo", f"file://{folder}/store", timeout, ranks, rank)
    check(rank, device)
    dist.barrier()
    dist.destroy_process_group()


def run_all(folder, device):
    for check, ranks in ((check_list, RANKS), (check_tall, 4)):
        arguments = (check, ranks, tempfile.mkdtemp(dir=folder), device)
        torch.multiprocessing.start_processes(run_rank, arguments, ranks, start_method="fork")

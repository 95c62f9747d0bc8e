"""The QR of a matrix whose rows are spread over the ranks of a group.

Each rank factors its rows, A_i = Q_i R_i. The first rank gathers the R_i, factors their stack as S R, and
sends each rank R and its block S_i; that rank's rows of Q are Q_i S_i. If every rank factored the stack for
itself, then different GPUs or plans could disagree on S, and by much where A is ill-conditioned.

No rank learns on the host how many rows the others hold, so each R_i is padded to n rows, and the padding is
flagged. It is moved to the foot of the stack, where no reflector touches it and S stays exactly zero.
"""

from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from qrjit._problem import check_qr_options
from qrjit._torch.arguments import check_input, widened
from qrjit._torch.geqrf_op import geqrf
from qrjit._torch.launch import column_major_strides, new_matrices
from qrjit._torch.qr_op import qr
from qrjit._torch.reflector_ops import ormqr
from qrjit._torch.sharing import check_no_derivatives, joined_group

_Result = torch.return_types.linalg_qr  # type: ignore[attr-defined]


def tall_qr(a: Tensor, group: Any, mode: str, positive: bool) -> Any:
    check_qr_options(mode, positive)
    if mode == "complete":
        raise ValueError('a matrix that is spread over ranks has no complete Q: use mode="reduced" or "r"')
    check_input(a)
    check_no_derivatives([a])
    if not hasattr(type(a), "placements"):  # It is no DTensor, whose module is slow to import.
        return _Result(_factor(a, joined_group(group), mode, positive))
    if group is not None:
        raise ValueError("a DTensor's mesh gives the group, so do not pass one")
    return _Result(_factor_dtensor(a, mode, positive))


def _factor_dtensor(a: Any, mode: str, positive: bool) -> tuple[Tensor, Tensor]:
    import torch.distributed.tensor as dtensor

    spread = [axis for axis, placement in enumerate(a.placements) if not placement.is_replicate()]
    if len(spread) != 1 or a.placements[spread[0]] != dtensor.Shard(a.dim() - 2):
        raise ValueError(
            f"the DTensor must have Shard({a.dim() - 2}) on one dimension of its mesh and Replicate() on "
            f"the others, but its placements are {a.placements}"
        )
    mesh = a.device_mesh
    q, r = _factor(a.to_local(), joined_group(mesh.get_group(spread[0])), mode, positive)
    k = min(a.shape[-2:])
    everywhere = [dtensor.Replicate()] * mesh.ndim
    r = dtensor.DTensor.from_local(r[..., :k, :], mesh, everywhere)
    if mode == "r":
        return dtensor.DTensor.from_local(q, mesh, everywhere), r
    shape = torch.Size((*a.shape[:-1], k))
    strides = column_major_strides(shape)
    q = q if k == q.shape[-1] else new_matrices(q, q[..., :k].shape).copy_(q[..., :k])
    return dtensor.DTensor.from_local(q, mesh, a.placements, shape=shape, stride=strides), r


def _factor(a: Tensor, group: Any, mode: str, positive: bool) -> tuple[Tensor, Tensor]:
    *batch, m, n = a.shape
    k = min(m, n)
    h, tau = geqrf(widened(a), None)
    flagged = h.new_zeros((*batch, n, n + 1))
    flagged[..., :k, :n] = h[..., :k, :].triu()
    flagged[..., k:, n] = 1
    reply = h.new_empty((1 if mode == "r" else 2, *batch, n, n))  # R, and then S_i.

    if reply.numel() != 0:
        root = dist.get_global_rank(group, 0)
        is_root = dist.get_rank(group) == 0
        gathered = [torch.empty_like(flagged) for _ in range(dist.get_world_size(group))] if is_root else None
        dist.gather(_parts(flagged), gathered and [*map(_parts, gathered)], root, group)
        dist.scatter(reply, _replies(gathered, mode, positive) if gathered else None, root, group)

    r = new_matrices(a, reply[0].shape).copy_(reply[0])
    if mode == "r":
        return a.new_empty(0), r
    block = new_matrices(h, a.shape).zero_()
    block[..., :k, :] = reply[1, ..., :k, :]
    return ormqr(h, tau, block, True, False, None).to(a.dtype), r


def _parts(a: Tensor) -> Tensor:
    """Unlike PyTorch's scatter, its gather takes no complex numbers."""
    return torch.view_as_real(a) if a.is_complex() else a


def _replies(gathered: list[Tensor], mode: str, positive: bool) -> list[Tensor]:
    flagged = torch.cat(gathered, -2)
    stack, is_padding = flagged[..., :-1], flagged[..., -1:] != 0
    # In falling order of size, small rows keep their digits whichever rank holds the large ones.
    sizes = stack.abs().amax(-1, keepdim=True).masked_fill(is_padding, -1)
    order = sizes.argsort(dim=-2, descending=True, stable=True).expand_as(stack)
    s, r = qr(stack.gather(-2, order), mode, positive, None)
    if mode == "r":
        return [r.unsqueeze(0).contiguous()] * len(gathered)
    blocks = torch.empty_like(s).scatter_(-2, order, s).chunk(len(gathered), -2)
    return [torch.stack((r, block)).contiguous() for block in blocks]

"""Least squares whose kernel also gives the residuals."""

import pytest
import torch

import qrjit
from qrjit._torch import lstsq_op


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex64])
def test_the_residuals_need_no_product(device, dtype, monkeypatch):
    monkeypatch.delattr(lstsq_op, "_squared_residuals")
    generator = torch.Generator().manual_seed(1)
    a, b = (torch.randn(2, 3, 9, columns, dtype=dtype, generator=generator) for columns in (4, 2))
    expected = torch.linalg.lstsq(a, b, driver="gels")
    a, b = a.to(device), b.to(device)
    result = qrjit.lstsq(a, b)
    torch.testing.assert_close(result.solution.cpu(), expected.solution)
    torch.testing.assert_close(result.residuals.cpu(), expected.residuals)
    assert torch.equal(qrjit.lstsq(a, b.requires_grad_()).residuals, result.residuals)

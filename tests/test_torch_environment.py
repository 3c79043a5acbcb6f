"""An unusable GPU and torch's global settings do not affect results."""

import jobs
import pytest
import torch

import scmingle as sm
from scmingle._backend.torch import resolve_device


def test_unusable_gpu_is_skipped_by_auto_and_raises_for_cuda(monkeypatch):
    def raise_cuda_error(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", raise_cuda_error)
    assert resolve_device("auto").type == "cpu"
    with pytest.raises(ValueError, match="does not support that GPU"):
        resolve_device("cuda")


def test_default_dtype_does_not_affect_predictions_and_is_preserved():
    def predict_confidences():
        query = sm.tl.annotate(jobs.make_query(), jobs.make_reference(), "cell_type", recipe="paper", copy=True)
        return query.obs["mingle_confidence"].tolist()

    expected = predict_confidences()
    torch.set_default_dtype(torch.float64)
    try:
        assert predict_confidences() == expected
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)

import pytest
import torch

from capmetrics_lightning.kernels.nearest import nearest_sums
from tests.support.devices import every_device


@every_device
def test_the_nearest_are_summed_in_a_deterministic_run(device, monkeypatch):
    # torch 2.4 refuses this operation on CUDA in such a run.
    for owner in (torch, torch.Tensor):
        monkeypatch.setattr(owner, "cumsum", lambda *_, **__: pytest.fail("a cumulative sum"))
    block = torch.tensor([[9.0, 1, 4, 2, 3], [5, 9, -1, 7, 7]], device=device)
    own, sizes = torch.tensor([[0, 1], [5, 3]], device=device)
    torch.use_deterministic_algorithms(True)
    try:
        assert nearest_sums(block, own, sizes, [1, 3, None]).tolist() == [[4, 9, 10], [5, 4, 4]]
    finally:
        torch.use_deterministic_algorithms(False)

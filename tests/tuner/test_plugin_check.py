"""`tuner.plugin.check` runs on one thread, and leaves the caller's setting as it was."""

import pytest
import torch

from search_spaces.errors import UserError
from tuner._sweeps import plugin_contract
from tuner.plugin import check


def test_check_uses_one_thread_and_restores_the_number_after_an_error(monkeypatch):
    def broken(*_):
        raise UserError(f"{torch.get_num_threads()} thread")

    monkeypatch.setattr(plugin_contract, "check_contract", broken)
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        with pytest.raises(UserError, match="1 thread"):
            check("an")
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(before)

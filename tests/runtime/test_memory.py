import pytest

import methylens
from methylens.runtime.memory import check_available_memory


def test_a_job_too_large_is_refused_with_the_estimate(monkeypatch):
    monkeypatch.setenv("METHYLENS_MEMORY_GB", "64")
    with pytest.raises(methylens.InputError, match=r"needs about 70\.0 GB.*Use less"):
        check_available_memory(70e9, "The job", "Use less.")

import pytest

import methylens


@pytest.fixture(scope="module")
def study():
    return methylens.simulate("idat", genes=150, samples=24, seed=1)


@pytest.fixture(scope="module")
def paths(study, tmp_path_factory):
    return study.save(tmp_path_factory.mktemp("idat") / "inputs")

import pytest
from signature_runs import run_signature

import methylens


@pytest.fixture(scope="session")
def study():
    return methylens.simulate("signature", probes=400, markers=8, effect=2.5)


@pytest.fixture(scope="session")
def result(study):
    return run_signature(study, annotation=study.annotation)

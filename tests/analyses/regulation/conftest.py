import pytest

import methylens


@pytest.fixture(scope="session")
def study():
    return methylens.simulate("regulation", genes=200, samples=12, effect=1.3)


@pytest.fixture(scope="session")
def files(study, tmp_path_factory):
    return study.save(tmp_path_factory.mktemp("regulation") / "inputs")


@pytest.fixture(scope="session")
def groups(study):
    """The options of a run on methylation and the manifest alone."""
    return {
        "samples": study.samples,
        "group": "tissue",
        "contrast": ("tumour", "normal"),
        "annotation": study.annotation,
        "threads": 1,
    }


@pytest.fixture(scope="session")
def families(groups, files):
    """The options of a run on all four families."""
    marks = ("H3K4me3", "H3K27me3")
    return groups | {
        "gene_models": files["genes"],
        "genome": files["genome"],
        "histone": {mark: (files[f"{mark}_tumour"], files[f"{mark}_normal"]) for mark in marks},
        "conservation": files["conservation"],
    }


@pytest.fixture(scope="session")
def result(study, families):
    return methylens.predict_regulation(study.methylation, study.expression, **families)

import json

import numpy as np
import pytest

from methylens import InputError
from methylens.results.model_store import read_model, save_model


@pytest.fixture
def directory(tmp_path):
    description = {"classes": ["é", "=1+1"], "cut": 0.1 + 0.2}
    save_model(tmp_path / "model", "signature", description, {"a/file": np.arange(3.0)})
    return tmp_path / "model"


def test_a_model_is_read_from_its_directory_its_parent_or_its_description(directory):
    for path in (directory, directory.parent, directory / "model.json"):
        saved = read_model(path)
        assert saved.kind == "signature"
        assert saved.description == {"classes": ["é", "=1+1"], "cut": 0.1 + 0.2}
        assert saved.arrays["a/file"].tolist() == [0, 1, 2]


def test_changed_line_ends_are_accepted(directory):
    path = directory / "model.json"
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert read_model(directory).kind == "signature"


@pytest.mark.parametrize("name", ["model.json", "arrays.npz"])
@pytest.mark.parametrize("corruption", ["truncate", "edit", "empty", "remove"])
def test_a_damaged_model_is_refused(directory, name, corruption):
    content = (directory / name).read_bytes()
    edited = content.replace(b"1+1", b"1+2").replace(b"file", b"fill")
    (directory / name).write_bytes({"truncate": content[:-20], "edit": edited}.get(corruption, b""))
    if corruption == "remove":
        (directory / name).unlink()
    with pytest.raises(InputError, match=f"damaged: {name}"):
        read_model(directory)


def test_a_later_format_is_refused(directory):
    (directory / "model.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(InputError, match=r"format 99.*Upgrade"):
        read_model(directory)


def test_other_paths_are_no_model(tmp_path):
    (tmp_path / "betas.tsv").write_text("probe\ta\n")
    with pytest.raises(InputError, match="not a methylens model"):
        read_model(tmp_path / "betas.tsv")
    with pytest.raises(InputError, match="no model at"):
        read_model(tmp_path / "absent")


def test_objects_are_never_pickled(tmp_path):
    with pytest.raises(ValueError, match="pickle"):
        save_model(tmp_path, "signature", {}, {"objects": np.array([{}])})

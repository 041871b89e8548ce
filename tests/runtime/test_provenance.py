import json
from pathlib import Path

import numpy as np
import pytest

from methylens.runtime.errors import DataWarning
from methylens.runtime.provenance import Event, get_path_label, log_items, record_input, record_run


def test_a_run_records_its_inputs_and_events(tmp_path):
    (tmp_path / "x").write_bytes(b"")
    with record_run("probes", {"seed": np.int64(3), "data": np.zeros((2, 5))}) as recorder:
        record_input(tmp_path / "x")
        log_items("dropped", "x", "samples", ["a", "b"])
        log_items("dropped", "x", "probes", [])
    record = json.loads(json.dumps(recorder.finish().to_json()))
    assert record["parameters"] == {"seed": 3, "data": "ndarray of shape (2, 5)"}
    assert record["inputs"][0]["sha256"].startswith("e3b0c442")
    assert [(event["message"], event["items"]) for event in record["notes"]] == [
        ("samples: 2", ["a", "b"])
    ]


def test_an_event_keeps_its_count_through_json():
    event = Event("dropped", "x", "samples", ("a",), 1200)
    assert Event.from_json(json.loads(json.dumps(event.to_json()))) == event
    assert event.message == "samples: 1,200"


def test_a_drop_outside_a_run_is_a_warning():
    with pytest.warns(DataWarning, match="x: dropped samples: 2"):
        log_items("dropped", "x", "samples", ["a", "b"])


def test_two_inputs_with_one_file_name_get_distinct_labels():
    paths = [Path("study/a/betas.tsv"), Path("study/b/betas.tsv"), Path("study/samples.csv")]
    with record_run("test", {"methylation": paths[:2], "samples": paths[2]}):
        assert list(map(get_path_label, paths)) == ["a/betas.tsv", "b/betas.tsv", "samples.csv"]

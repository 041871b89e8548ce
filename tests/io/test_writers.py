import errno
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from methylens import InputError
from methylens.io.writers import (
    create_output_directory,
    create_output_file,
    unescape_field,
    write_table,
)


def write_output(directory, text, analysis="probes"):
    with create_output_directory(directory, analysis) as temporary:
        (temporary / "genes.tsv").write_text(text)


def test_a_rerun_replaces_its_own_output(tmp_path):
    write_output(tmp_path / "a/out", "first")
    (tmp_path / "a/out/.DS_Store").touch()
    write_output(tmp_path / "a/out", "second")
    assert (tmp_path / "a/out/genes.tsv").read_text() == "second"
    assert [path.name for path in (tmp_path / "a").iterdir()] == ["out"]


@pytest.mark.parametrize("name", ["notes.txt", "genes.tsv"])
def test_a_users_added_or_edited_file_is_never_replaced(tmp_path, name):
    write_output(tmp_path / "out", "first")
    (tmp_path / "out" / name).write_text("mine")
    with pytest.raises(InputError, match=name):
        write_output(tmp_path / "out", "second")
    assert (tmp_path / "out" / name).read_text() == "mine"


def test_another_commands_output_and_the_current_directory_are_refused(tmp_path, monkeypatch):
    write_output(tmp_path / "out", "model", analysis="signature")
    with pytest.raises(InputError, match="output of methylens signature"):
        write_output(tmp_path / "out", "calls", analysis="predict")
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path / "empty")
    with pytest.raises(InputError, match="working directory"):
        write_output(".", "text")


def test_a_full_disk_leaves_earlier_output_complete(tmp_path):
    write_output(tmp_path / "out", "first")
    with (
        pytest.raises(InputError, match="No space"),
        create_output_directory(tmp_path / "out", "probes") as new,
    ):
        (new / "genes.tsv").write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert (tmp_path / "out/genes.tsv").read_text() == "first"
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_a_kill_leaves_earlier_output_complete(tmp_path):
    write_output(tmp_path / "out", "first")
    script = (
        "import os, sys; from methylens.io.writers import create_output_directory\n"
        "with create_output_directory(sys.argv[1], 'probes') as new:\n"
        "    (new / 'genes.tsv').write_text('half'); os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", script, tmp_path / "out"]).returncode == -9
    assert (tmp_path / "out/genes.tsv").read_text() == "first"
    write_output(tmp_path / "out", "second")
    assert (tmp_path / "out/genes.tsv").read_text() == "second"


def test_a_file_is_replaced_only_on_request(tmp_path):
    target = tmp_path / "matrix.tsv"
    target.write_text("mine")
    with pytest.raises(InputError, match="`overwrite`"), create_output_file(target):
        pass
    with create_output_file(target, overwrite=True) as temporary:
        temporary.write_text("new")
    assert target.read_text() == "new"


@given(st.lists(st.text("=+-@'a1\t\"", min_size=1, max_size=5), min_size=1, max_size=5))
def test_text_never_becomes_a_formula_and_reads_back(tmp_path, names):
    write_table(pd.DataFrame({"gene": names, "=x": -np.ones(len(names))}), tmp_path / "t.tsv")
    table = pd.read_csv(tmp_path / "t.tsv", sep="\t", dtype={"gene": str})
    assert not table["gene"].str.match(r"[=+\-@\t].").any()
    assert list(table["gene"].map(unescape_field)) == names
    assert (table["'=x"] == -1).all()


def test_a_workflow_managers_files_stay_untouched(tmp_path):
    (tmp_path / "out/logs").mkdir(parents=True)
    (tmp_path / "out/.snakemake_timestamp").touch()
    (tmp_path / "out/logs/job.txt").write_text("job")
    timestamp = (tmp_path / "out/.snakemake_timestamp").stat().st_mtime_ns
    with (tmp_path / "out/run.log").open("w") as log:
        for text in ("first", "second"):
            write_output(tmp_path / "out", text)
            print(text, file=log, flush=True)
    assert (tmp_path / "out/run.log").read_text() == "first\nsecond\n"
    assert (tmp_path / "out/logs/job.txt").read_text() == "job"
    assert (tmp_path / "out/.snakemake_timestamp").stat().st_mtime_ns == timestamp
    assert (tmp_path / "out/genes.tsv").read_text() == "second"


def test_an_existing_directory_keeps_its_mode_and_group(tmp_path):
    directory = tmp_path / "out"
    directory.mkdir()
    group = 12345 if os.geteuid() == 0 else os.getgroups()[-1]
    os.chown(directory, -1, group)
    directory.chmod(0o2770)
    write_output(directory, "text")
    assert (directory.stat().st_mode & 0o7777, directory.stat().st_gid) == (0o2770, group)
    assert (directory / "genes.tsv").stat().st_gid == group


def test_empty_subdirectories_are_kept_unless_the_output_has_their_name(tmp_path):
    for name in ("planned/later", "figures"):
        (tmp_path / "out" / name).mkdir(parents=True)
    with create_output_directory(tmp_path / "out", "probes") as temporary:
        (temporary / "figures").mkdir()
        (temporary / "figures/scores.svg").write_text("figure")
    assert (tmp_path / "out/planned/later").is_dir()
    assert (tmp_path / "out/figures/scores.svg").read_text() == "figure"

import hashlib
import json

import pandas as pd
import pytest

import methylens
from methylens import InputError, fetch

BETAS = {"data_type": "Methylation Beta Value"}
COUNTS = {"data_type": "Gene Expression Quantification", "analysis.workflow_type": "STAR - Counts"}
STAR = "# gene-model: GENCODE v36\ngene_id\tgene_name\tgene_type\tunstranded\nN_unmapped\t\t\t9\n"


def add_file(server, number, *, kind=BETAS, platform="Illumina Human Methylation 450", **changes):
    """A file of patient `number`, whose sample is a tumour unless `sample` says otherwise."""
    identifier = f"{number:08x}-0000-4000-8000-{len(server.gdc_files):012x}"
    if kind is BETAS:
        name = f"{identifier}.methylation_array.sesame.level3betas.txt"
        content = f"cg00000029\t{number / 100}\ncg00000108\tNA\ncg00000109\t0.9\n"
    else:
        name = f"{identifier}.rna_seq.augmented_star_gene_counts.tsv"
        content = f"{STAR}ENSG00000141510.17\tTP53\tprotein_coding\t{number}\n"
    patient = f"TCGA-AB-{number:04d}"
    sample = {"submitter_id": f"{patient}-01A", **changes.pop("sample", {"tissue_type": "Tumor"})}
    facets = {"cases.project.project_id": changes.pop("project", "TCGA-X"), **kind}
    hit = {
        "file_id": identifier,
        "file_name": name,
        "file_size": len(content),
        "md5sum": hashlib.md5(content.encode()).hexdigest(),
        "data_category": "DNA Methylation" if kind is BETAS else "Transcriptome Profiling",
        "data_type": kind["data_type"],
        "platform": platform,
        "cases": [{"submitter_id": patient, "samples": [sample]}],
    }
    server.gdc_files.append(({**facets, "access": changes.pop("access", "open")}, hit | changes))
    server.files[f"/gdc/data/{identifier}"] = content.encode()
    return f"/gdc/data/{identifier}"


def fetch_betas(**options):
    return fetch("gdc", "tcga-x", data="methylation", **options)["TCGA-X methylation"]


def get_patient_numbers(directory):
    return [int(case[-4:]) for case in pd.read_table(directory / "gdc_sample_sheet.tsv")["Case ID"]]


def test_every_page_is_fetched_and_the_directories_are_readable(server):
    for number in range(23, 0, -1):
        add_file(server, number)
    add_file(server, 5, kind=COUNTS)
    add_file(server, 40, project="TCGA-Y")
    add_file(server, 41, access="controlled")
    server.max_page_size, server.faults["/gdc/files"] = 10, [None, 429, 503, ("cut", 50)]
    directories = fetch("gdc", "TCGA-X")
    table = methylens.read(directories["TCGA-X methylation"]).to_df()
    expected = {f"TCGA-AB-{number:04d}-01A": number / 100 for number in range(1, 24)}
    assert table["cg00000029"].to_dict() == pytest.approx(expected)
    counts = methylens.read(directories["TCGA-X expression"]).to_df()
    assert counts.to_dict() == {"TP53": {"TCGA-AB-0005-01A": 5}}


def test_the_commonest_platform_is_taken_unless_one_is_named(server, run_command):
    add_file(server, 1, platform="Illumina Human Methylation 27")
    add_file(server, 2)
    add_file(server, 3)
    assert (
        "2 on 450K, 1 on 27K" in run_command("fetch", "gdc", "TCGA-X", "--data", "methylation")[1]
    )
    assert (
        get_patient_numbers(fetch_betas()),
        get_patient_numbers(fetch_betas(platform="27k")),
    ) == ([2, 3], [1])
    with pytest.raises(InputError, match="no EPIC files"):
        fetch_betas(platform="EPIC")


def test_tissue_comes_from_the_old_field_or_the_new(server):
    add_file(
        server, 1, sample={"sample_type": "Solid Tissue Normal", "tissue_type": "Not Reported"}
    )
    add_file(server, 2, sample={"tissue_type": "Normal"})
    add_file(server, 3, sample={"sample_type": "Primary Tumor"})
    assert (
        get_patient_numbers(fetch_betas(tissue="normal")),
        get_patient_numbers(fetch_betas(tissue="tumour")),
    ) == ([1, 2], [3])


def test_a_wrong_checksum_fails_and_the_next_run_fetches_only_what_is_left(server, list_downloads):
    paths = [add_file(server, number) for number in range(1, 5)]
    valid_content, server.files[paths[-1]] = server.files[paths[-1]], b"cg00000029\t0.5\n"
    with pytest.raises(InputError, match="checksum"):
        fetch_betas()
    assert list_downloads() == []
    server.files[paths[-1]] = valid_content
    assert get_patient_numbers(fetch_betas()) == [1, 2, 3, 4]
    assert [len(server.get_request_headers(path)) for path in paths] == [1, 1, 1, 2]


def test_a_checksum_lets_a_cut_file_resume(server):
    path = add_file(server, 1)
    server.sends_etag, server.faults[path] = False, [("cut", 20)]
    fetch_betas()
    assert [headers["Range"] for headers in server.get_request_headers(path)] == [None, "bytes=20-"]


def test_refresh_fetches_what_is_new_and_drops_what_was_withdrawn(server):
    add_file(server, 1)
    retained_path = add_file(server, 2)
    fetch_betas()
    add_file(server, 3)
    del server.gdc_files[0]
    assert get_patient_numbers(fetch_betas()) == [1, 2]
    directory = fetch_betas(refresh=True)
    assert get_patient_numbers(directory) == [2, 3]
    assert (len(list(directory.glob("*/*"))), len(server.get_request_headers(retained_path))) == (
        2,
        1,
    )


def test_a_project_with_one_kind_of_data_gives_that_kind(server, run_command):
    add_file(server, 1, kind=COUNTS)
    status, output = run_command("fetch", "gdc", "TCGA-X")
    assert (status, "TCGA-X expression: " in output) == (0, True)
    assert "no open methylation files" in output


def test_lists_that_are_not_as_documented_are_refused(server, list_downloads):
    with pytest.raises(InputError, match="lists no open"):
        fetch("gdc", "TCGA-X")
    add_file(server, 1, file_name="../escaped")
    with pytest.raises(InputError, match="not a safe file name"):
        fetch_betas()
    server.files["/gdc/files"] = b"<html>Down for maintenance</html>"
    with pytest.raises(InputError, match="not as documented"):
        fetch_betas()
    stuck = {"data": {"hits": [], "pagination": {"total": 5}}}
    server.files["/gdc/files"] = json.dumps(stuck).encode()
    with pytest.raises(InputError, match="counts 5 files but lists 0"):
        fetch_betas()
    assert list_downloads() == []

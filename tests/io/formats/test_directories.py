"""GDC downloads, sequencing calls and other inputs with one file a sample."""

import gzip
import json
import shutil

import pandas as pd
import pytest

import methylens
from methylens import InputError
from methylens.data.pairing import pair_samples
from methylens.io.loading import load_expression, load_methylation
from methylens.io.sample_sheets import load_sample_sheet

BETAS, STAR = "methylation_array.sesame.level3betas.txt", "rna_seq.augmented_star_gene_counts.tsv"
TUMOUR, NORMAL = "TCGA-AB-0001-01A", "TCGA-AB-0001-11A"
PROBES = ["cg00000029", "cg00000108"]
EXPECTED = pd.DataFrame({TUMOUR: [0.1, None], NORMAL: [0.2, 0.9]}, PROBES)


def create_star_counts(count):
    return (
        "# gene-model: GENCODE v36\n"
        "gene_id\tgene_name\tgene_type\tunstranded\tstranded_first\ttpm_unstranded\n"
        "N_unmapped\t\t\t900\t900\t\nN_ambiguous\t\t\t800\t800\t\n"
        f"ENSG00000141510.17\tTP53\tprotein_coding\t{count}\t3\t1.5\n"
        "ENSG00000146648.19\tEGFR\tprotein_coding\t0\t3\t1.5\n"
    )


FILES = {
    f"a.{BETAS}": (TUMOUR, "cg00000029\t0.1\ncg00000108\tNA\nrs10033147\t0.5\n"),
    f"b.{BETAS}": (NORMAL, "cg00000029\t0.2\ncg00000108\t0.9\nrs10033147\t0.5\n"),
    f"c.{BETAS}": (NORMAL, "cg00000029\t0.3\ncg00000108\t0.7\nrs10033147\t0.5\n"),
    f"d.{STAR}": (TUMOUR, create_star_counts(127)),
    f"e.{STAR}": (NORMAL, create_star_counts(63)),
}


@pytest.fixture
def download(write_file, tmp_path):
    sheet = "File ID\tFile Name\tCase ID\tSample ID\tTissue Type\n"
    for name, (sample, text) in FILES.items():
        write_file(text, f"gdc/id-{name[0]}/{name}")
        write_file("log", f"gdc/id-{name[0]}/logs/{name}.parcel")
        tissue = "Tumor" if sample == TUMOUR else "Normal"
        sheet += f"id-{name[0]}\t{name}\t{sample[:12]}\t{sample}\t{tissue}\n"
    write_file(sheet, "gdc/gdc_sample_sheet.2024-01-01.tsv")
    return tmp_path / "gdc"


def test_one_gdc_directory_gives_both_kinds_of_data(download, assert_matrix_equal, get_event_items):
    methylation, expression = pair_samples(load_methylation(download), load_expression(download))
    assert_matrix_equal(methylation, EXPECTED)
    assert_matrix_equal(
        expression, pd.DataFrame({TUMOUR: [7, 0], NORMAL: [6, 0]}, ["TP53", "EGFR"])
    )
    assert list(methylation.samples["Tissue Type"]) == ["Tumor", "Normal"]
    assert get_event_items("after a sample's first") == [f"c.{BETAS}"]
    assert methylens.read(download, data="expression").to_df().loc[TUMOUR, "TP53"] == 127


@pytest.mark.parametrize("archive_format", [None, "gztar", "zip"])
def test_the_sheet_may_lie_beside_the_download(archive_format, download, assert_matrix_equal):
    sheet = shutil.move(next(download.glob("*.tsv")), download.parent)
    source = shutil.make_archive(download, archive_format, download) if archive_format else download
    assert_matrix_equal(load_methylation(source), EXPECTED)
    assert list(load_sample_sheet(sheet).index) == [TUMOUR, NORMAL]


def test_a_carts_metadata_names_samples_or_else_the_files_do(
    download, write_file, assert_matrix_equal, get_event_items
):
    next(download.glob("*.tsv")).unlink()
    assert list(load_methylation(download).sample_names) == ["a", "b", "c"]
    assert len(get_event_items("named by their identifiers")) == 3
    cart = [
        {"file_name": name, "associated_entities": [{"entity_submitter_id": sample}]}
        for name, (sample, _) in FILES.items()
    ]
    write_file(json.dumps(cart), "gdc/metadata.cart.2024-01-01.json")
    assert_matrix_equal(load_methylation(download), EXPECTED)


def test_an_unfinished_download_shows(download, write_file, get_event_items):
    shutil.rmtree(download / "id-c")
    load_methylation(download)
    assert get_event_items("in the sample sheet but not here") == [f"c.{BETAS}"]
    write_file("cg00000029\t0.1\ncg00000108\t0.", f"gdc/id-a/a.{BETAS}")
    with pytest.raises(InputError, match=f"a.{BETAS} is truncated"):
        load_methylation(download)


MODKIT = "chr1\t{0}\t{1}\t{2}\t{3}\t+\t{0}\t{1}\t255,0,0\t{3}\t{4}\t{5}\t0\t0\t0\t0\t0\t0\n"
CALLS = {
    "Bismark": "chr1\t100\t100\t25\t1\t3\nchr1\t100000\t100000\t100\t10\t0\n",
    "through R": '"1",100,100,25,1,3\n"1",1e+05,1e+05,100,10,0\n',
    "through Excel": "Sample 1\nchr1;100;100;25,0;1;3\nchr1;100000;100000;100,0;10;0\n",
    "titled": "chr start end percent m u\nchr1 100 100 25 1 3\nchr1 100000 100000 100 10 0",
    "MethylDackel": 'track type="bedGraph"\nchr1\t99\t101\t25\t1\t3\n'
    "1\t99999\t100001\t100\t10\t0\n",
    "modkit": MODKIT.format(99, 100, "m", 4, "25.00", 1)
    + MODKIT.format(99, 100, "h", 4, "50.00", 2)
    + MODKIT.format(99999, 100000, "m", 10, "100.00", 10),
    "ENCODE": "chr1\t99\t100\t.\t4\t+\t99\t100\t0,255,0\t4\t25\n"
    "chr1\t99999\t100000\t.\t10\t-\t99999\t100000\t255,0,0\t10\t100\n",
    "cytosine report": "chr1\t100\t+\t1\t3\tCG\tCGA\nchr1\t101\t-\t0\t0\tCG\tCGT\n"
    "chr1\t150\t+\t1\t9\tCHH\tCAA\nchr1\t100000\t+\t10\t0\tCG\tCGA\n",
    "methylKit": "chrBase\tchr\tbase\tstrand\tcoverage\tfreqC\tfreqT\n"
    "chr1.100\tchr1\t100\tF\t4\t25.00\t75.00\nchr1.100000\tchr1\t100000\tR\t10\t100.00\t0.00\n",
    "bedGraph": "track type=bedGraph\nchr1\t99\t100\t25\nchr1\t99999\t100000\t100\n",
}


@pytest.mark.parametrize("layout", CALLS)
def test_sequencing_calls_become_sites(layout, write_file, assert_matrix_equal):
    matrix = load_methylation(
        write_file(gzip.compress(CALLS[layout].encode()), "S1.bismark.cov.gz")
    )
    assert_matrix_equal(matrix, pd.DataFrame({"S1": [0.25, 1]}, ["chr1:100", "chr1:100000"]))
    assert matrix.platform == "bisulfite"
    assert matrix.features.to_numpy().tolist() == [["chr1", 100], ["chr1", 100000]]


def test_a_table_of_positions_is_not_taken_for_counts(write_file, assert_matrix_equal):
    path = write_file(
        "chr\tstart\tend\tA\tB\tC\nchr1\t99\t100\t80\t10\t90\nchr2\t9\t10\t0\t50\t100\n"
    )
    expected = pd.DataFrame([[0.8, 0.1, 0.9], [0, 0.5, 1]], ["chr1:100", "chr2:10"], list("ABC"))
    assert_matrix_equal(load_methylation(path), expected)


@pytest.mark.parametrize("last", ["chr1\t200\t200\t50", "chr1\t200\t200\t50\t10\t1"])
def test_a_truncated_call_is_refused(last, write_file):
    with pytest.raises(InputError, match="line 3 "):
        load_methylation(write_file(CALLS["Bismark"] + last))


def test_a_directory_or_list_of_coverage_files(write_file, assert_matrix_equal):
    files = [
        write_file(CALLS["Bismark"], "calls/A.cov"),
        write_file("1\t100\t100\t50\t5\t5\n", "calls/B.cov"),
    ]
    write_file("metadata", "calls/.DS_Store")
    expected = pd.DataFrame({"A": [0.25, 1], "B": [0.5, None]}, ["chr1:100", "chr1:100000"])
    assert_matrix_equal(load_methylation(files[0].parent), expected)
    assert_matrix_equal(load_methylation(files), expected)
    deep = methylens.read(*files, min_coverage=5).to_df()
    assert deep.stack().dropna().to_dict() == {("A", "chr1:100000"): 1, ("B", "chr1:100"): 0.5}
    with pytest.raises(InputError, match="Lower `min_coverage`"):
        methylens.read(files[0], min_coverage=11)


def test_a_directory_of_whole_matrices_is_refused(betas, write_file):
    directory = write_file(betas.to_csv(), "study/a.csv").parent
    write_file(betas.to_csv(), "study/b.csv")
    with pytest.raises(InputError, match="Give the file that you mean"):
        load_methylation(directory)


def test_several_sources_join_on_names_each_from_its_own_scale(
    betas, assert_matrix_equal, get_event_items
):
    first, second = betas.iloc[:, :3], 100 * betas.iloc[:1:-1, 3:]
    betas.iloc[:2, 3:] = None
    assert_matrix_equal(load_methylation([first.copy(), second]), betas)
    assert get_event_items("10 of 12 rows are in every file") is not None
    with pytest.raises(InputError, match="duplicate sample names"):
        load_methylation([first, first])
    with pytest.raises(InputError, match="no row in common"):
        load_methylation([first[:5], second[:5]])

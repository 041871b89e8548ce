import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import methylens
from methylens import InputError
from methylens.analyses.enrich.config import RowSelectionConfig
from methylens.analyses.enrich.query import read_query
from methylens.stats.multiple_testing import benjamini_hochberg

P = np.r_[np.geomspace(1e-9, 1e-4, 10), np.linspace(0.01, 0.99, 190)]
TABLE = pd.DataFrame({"probe": [f"cg{index:08d}" for index in range(200)], "logFC": -1.5})
SIGNIFICANT = TABLE["probe"][:10].tolist()


def select_names(source, **options):
    return read_query(source, RowSelectionConfig(**options)).names


@pytest.mark.parametrize(
    "column", ["BH", "fdr_bh", "p.adj", "adj_p", "T_to_N.adj.P.Val", "Q.Value", "P_Bonferroni"]
)
def test_the_q_column_is_recognised_by_part_of_its_name(tmp_path, column):
    TABLE.assign(**{column: benjamini_hochberg(P)}).to_csv(tmp_path / "table.csv", index=False)
    assert select_names(tmp_path / "table.csv") == SIGNIFICANT


@given(st.text("abcdefghijklmnopqrstuvwxyz._", min_size=1, max_size=8), st.booleans())
def test_no_name_of_the_q_column_selects_every_row(column, has_p):
    table = TABLE.assign(**{f"x{column}": benjamini_hochberg(P)}, **({"p": P} if has_p else {}))
    try:
        names = select_names(table[:40])
    except InputError as error:
        assert not has_p
        assert "`q_column`" in str(error)
        names = select_names(table[:40], q_column=f"x{column}")
    assert names == SIGNIFICANT


def test_bounds_such_as_r_prints_are_q_values():
    q = ["<2e-16", *map(str, benjamini_hochberg(P)[1:])]
    assert select_names(TABLE.assign(FDR=q)) == SIGNIFICANT


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"a_fdr": P, "b_fdr": P}, {}, "several columns"),
        ({"neg_log10_fdr": -np.log10(P)}, {}, "not probabilities"),
        ({"score": 1 - P, "signif": P}, {}, "'signif' may hold"),
        ({"q": P}, {"q_column": "fdr"}, "`q_column` is 'fdr'"),
    ],
)
def test_ambiguous_tables_are_refused(columns, options, message):
    with pytest.raises(InputError, match=message):
        select_names(TABLE.assign(**columns), **options)


def test_regions_under_an_unknown_header_are_refused():
    table = pd.DataFrame({"contig": "chr1", "from": [100, 900], "to": [200, 950], "q": [0.01, 0.9]})
    with pytest.raises(InputError, match="chrom, start and end"):
        select_names(table)


def test_entrez_identifiers_beside_numbers_are_not_regions():
    table = pd.DataFrame({"gene": [1, 2], "baseMean": [30.25, 8.5], "padj": [0.001, 0.9]})
    assert select_names(table) == ["1"]


def test_a_table_without_probabilities_is_a_list():
    assert select_names(TABLE) == TABLE["probe"].tolist()


def test_the_threshold_on_delta_beta_of_our_tables_applies_at_the_default_q():
    table = TABLE.assign(q=benjamini_hochberg(P), delta_beta=0.1, significant=np.arange(200) < 4)
    assert select_names(table) == SIGNIFICANT[:4]
    assert select_names(table, max_q=0.04) == SIGNIFICANT


def test_genes_with_coordinates_are_not_regions():
    table = pd.DataFrame({"gene": ["A", "B"], "chr": 1, "start": 5, "end": 9, "padj": [0.01, 0.9]})
    assert select_names(table) == ["A"]


@pytest.mark.slow
def test_a_result_gives_what_its_saved_table_gives(study, tmp_path):
    options = {"samples": study.samples, "threads": 1}
    betas = study.methylation[:3000]
    results = {
        "probes.tsv": methylens.differential(
            betas, group="group", contrast=("case", "control"), **options
        ),
        "signature.tsv": methylens.find_signature(betas[:300], label="group", **options),
    }
    for filename, result in results.items():
        path = result.save(tmp_path / result.run.analysis, report=False) / filename
        actual, expected = (read_query(source, RowSelectionConfig()) for source in (result, path))
        assert (actual.names, actual.tested) == (expected.names, expected.tested)
        assert 0 < len(actual.names) < len(actual.tested)
    enrichment = methylens.enrich(
        results["probes.tsv"], study.gene_sets, annotation=study.annotation
    )
    with pytest.raises(InputError, match="no single list"):
        select_names(enrichment)

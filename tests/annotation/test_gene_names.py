import pandas as pd
import pytest

from methylens import InputError
from methylens.annotation.genes import GeneNames, load_gene_names, match_genes
from methylens.runtime.provenance import record_run


def resolve_name(names, name):
    return names.get_symbols([name], source="list").iloc[0]


@pytest.mark.parametrize(
    ("name", "current"),
    [
        ("H3F3A", "H3-3A"),
        ("SEPT6", "SEPTIN6"),
        (" tp53 ", "TP53"),
        ("C1ORF112", "C1orf112"),
        ("COX1", "MT-CO1"),
        ("ENSG00000141510", "TP53"),
        ("ENSG00000141510.17", "TP53"),
        ("ENSG00000141510.17_4", "TP53"),
        ("HGNC:11998", "TP53"),
        ("7157", "TP53"),
        (7157, "TP53"),
        ("7157.0", "TP53"),
        ("hsa:7157", "TP53"),
        ("LOC7157", "TP53"),
        ("TP53|7157", "TP53"),
        ("?|7157", "TP53"),
        ("P16|1029", "CDKN2A"),
        ("H3F3A|999999", "H3-3A"),
        ("SEPT2", "SEPTIN2"),
        ("4-Oct", "POU5F1"),
        ("NOVEL1", "NOVEL1"),
        ("bbl", "bbl"),
    ],
)
def test_any_name_of_a_gene_gives_its_current_symbol(gene_info, name, current):
    assert resolve_name(load_gene_names(gene_info), name) == current


def test_a_current_symbol_is_not_read_as_another_genes_alias(gene_info):
    assert resolve_name(load_gene_names(gene_info), "TP53") == "TP53"


@pytest.mark.parametrize(
    "date",
    [
        *("9-Sep", "09-Sep", "Sep-09", "9-Sep-21", "9. Sep", "09-sept", "sept.-09"),
        *("2021-09-09", "2021-09-09 00:00:00", "9/9/2021", "09.09.2021"),
    ],
)
def test_a_date_that_only_one_gene_fits_is_repaired_without_gene_info(date):
    assert resolve_name(GeneNames(), date) == "SEPTIN9"


@pytest.mark.parametrize("text", ["5-Jan", "2021-01-25", "25-Sep", "2021-13-40", "NKX2-1"])
def test_text_that_no_gene_turns_into_stays_as_it_is(gene_info, text):
    assert resolve_name(load_gene_names(gene_info), text) == text


def test_names_that_fit_several_genes_are_listed_and_not_guessed(gene_info):
    with record_run("test", {}) as recorder:
        symbols = load_gene_names(gene_info).get_symbols(
            ["P16", "1-Mar", "3/9/2021", "P53"], source="x"
        )
    assert symbols.isna().tolist() == [True, True, True, False]
    items = {event.action: event.items for event in recorder.events}
    assert items["renamed"] == ("P53 -> TP53",)
    assert items["dropped"] == (
        "P16: ARPC5 or CDKN2A",
        "1-Mar: MARCHF1 or MTARC1",
        "3/9/2021: MARCHF9 or SEPTIN3",
    )


def test_two_lists_join_through_current_symbols(gene_info):
    right = ["H3F3A", "H3F3", "ENSG00000141510.17", "SEPT6", "SEPTIN6", "novel1", "P16"]
    left = ["TP53", "H3-3A", "H3F3", "23157", "NOVEL1", "CDKN2A", "P16", "ABSENT"]
    indices = match_genes(left, right, load_gene_names(gene_info))
    assert indices.tolist() == [2, -1, 1, 4, 5, -1, 6, -1]


@pytest.mark.parametrize(("left", "right"), [([], ["A"]), (["A", "B"], []), ([], [])])
def test_empty_lists_join_to_nothing(left, right):
    assert match_genes(left, right).tolist() == [-1] * len(left)


def test_gene_info_with_its_numbers_saved_as_floats_is_read(gene_info):
    table = pd.read_csv(gene_info, sep="\t").astype({"#tax_id": float, "GeneID": float})
    table.to_csv(gene_info, index=False)
    assert resolve_name(load_gene_names(gene_info), "7157") == "TP53"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("#tax_id\tGeneID\tSymbol\n10090\t22059\tTrp53\n", r"another species \(mouse"),
        ("gene\tvalue\nTP53\t1\n", "not NCBI's gene_info"),
    ],
)
def test_the_wrong_gene_info_is_refused(write, text, cause):
    with pytest.raises(InputError, match=cause):
        load_gene_names(write("info.tsv", text))


def test_the_real_table_resolves_the_old_symbols_of_the_450k_manifest(human):
    names = ["H3F3A", "SEPT6", "ENSG00000141510.17", "TP53|7157", "9-Sep", "15-Sep", "1-Mar"]
    current = ["H3-3A", "SEPTIN6", "TP53", "TP53", "SEPTIN9", "SELENOF", None]
    assert human.names.get_symbols(names, source="list").tolist() == current
    manifest = human.names.get_symbols(
        human.array.links["gene"].unique(), source="manifest"
    ).dropna()
    assert (manifest != manifest.index).sum() > 2500

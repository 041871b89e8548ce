import gzip

import pandas as pd
import pytest

from methylens import InputError
from methylens.annotation.gene_sets import load_gene_sets
from methylens.annotation.genes import load_gene_names

OBO = """\
format-version: 1.2

[Term]
id: GO:0000001
name: root
namespace: biological_process

[Term]
id: GO:0000002
name: child
namespace: biological_process
alt_id: GO:0000012
is_a: GO:0000001 ! root

[Term]
id: GO:0000003
name: part
namespace: biological_process
relationship: part_of GO:0000002 ! child

[Term]
id: GO:0000004
name: regulator
namespace: biological_process
is_a: GO:0000001 {source="x"} ! root
relationship: regulates GO:0000002 ! child

[Term]
id: GO:0000005
name: obsolete part
is_obsolete: true
replaced_by: GO:0000003

[Term]
id: GO:0000006
name: obsolete orphan
is_obsolete: true

[Typedef]
id: part_of
name: part of
is_a: overlaps
"""
SETS = {"Cell cycle": {"TP53", "CDK1", "BRCA1"}, "DNA repair": {"BRCA1", "ATM", "MLH1", "MSH2"}}
PAIRS = [(term, gene) for term, genes in SETS.items() for gene in sorted(genes)]


def format_gaf_line(gene, term, qualifier="involved_in", evidence="IDA", taxon="taxon:9606"):
    fields = ["DB", "X1", gene, qualifier, f"GO:{term:07d}", "REF", evidence, "", "P", "", ""]
    return "\t".join([*fields, "protein", taxon, "20200101", "DB"]) + "\n"


def format_pairs(template):
    return "".join(template.format(term=term, gene=gene) + "\n" for term, gene in PAIRS)


def get_members(sets, by="term"):
    rows = sets.membership.toarray()
    return {term: set(sets.genes[row]) for term, row in zip(sets.terms[by], rows, strict=True)}


def test_go_propagates_by_is_a_and_part_of_and_follows_retired_terms(write):
    gaf = [
        "!gaf-version: 2.2\n",
        format_gaf_line("PART", 3),
        format_gaf_line("MERGED", 12),
        format_gaf_line("REPLACED", 5, taxon="taxon:9606|taxon:11676"),
        format_gaf_line("REGULATOR", 4),
        format_gaf_line("ORPHAN", 6),
        format_gaf_line("NEGATED", 2, qualifier="NOT|involved_in"),
        format_gaf_line("UNKNOWN", 1, evidence="ND"),
        format_gaf_line("Mouse1", 2, taxon="taxon:10090"),
    ]
    sets = load_gene_sets(write("a.gaf", "".join(gaf)), ontology=write("go.obo", OBO))
    assert get_members(sets, "name") == {
        "root": {"PART", "MERGED", "REPLACED", "REGULATOR"},
        "child": {"PART", "MERGED", "REPLACED"},
        "part": {"PART", "REPLACED"},
        "regulator": {"REGULATOR"},
    }
    assert set(sets.terms["root"]) == {"biological_process"}


def test_complexes_and_rnas_without_a_gene_are_not_genes(write):
    gaf = [
        format_gaf_line("TP53", 2),
        format_gaf_line("MIR21", 2).replace("protein", "miRNA"),
        format_gaf_line("URS0000000001_9606", 2).replace("DB", "RNAcentral", 1),
        format_gaf_line("a-b_human", 2).replace("protein", "protein_complex"),
    ]
    sets = load_gene_sets(write("a.gaf", "".join(gaf)), ontology=write("go.obo", OBO))
    assert list(sets.genes) == ["MIR21", "TP53"]


def test_a_table_of_go_terms_propagates_only_when_given_the_ontology(write):
    table = write("go.tsv", "GeneID\tGO_ID\tQualifier\nA\tGO:0000003\t-\nB\tGO:0000003\tNOT x\n")
    assert get_members(load_gene_sets(table)) == {"GO:0000003": {"A"}}
    sets = load_gene_sets(table, ontology=write("go.obo", OBO))
    assert get_members(sets, "name") == {"root": {"A"}, "child": {"A"}, "part": {"A"}}


LAYOUTS = {
    "gmt": "Cell cycle\tna\tTP53\tCDK1\tBRCA1\nDNA repair\thttp://x\tBRCA1\tATM\tMLH1\tMSH2\n",
    "enrichr": "Cell cycle\t\tTP53,1.0\tCDK1,0.5\tBRCA1,1\t\n\t\t\n"
    "DNA repair\t\tBRCA1\tATM\tMLH1\tMSH2\n",
    "no descriptions": "Cell cycle\tTP53\tCDK1\tBRCA1\nDNA repair\tBRCA1\tATM\tMLH1\tMSH2\n",
    "gmx": "Cell cycle\tDNA repair\nna\tna\nTP53\tBRCA1\nCDK1\tATM\nBRCA1\tMLH1\n\tMSH2\n",
    "columns": "Cell cycle,DNA repair\nTP53,BRCA1\nCDK1,ATM\nBRCA1,MLH1\n,MSH2\n",
    "table": "term,gene\n" + format_pairs("{term},{gene}"),
    "titled table": "My sets\n\nSymbol;Score;Pathway\n" + format_pairs("{gene};1;{term}"),
    "no header": format_pairs("{term}\t{gene}"),
    "no header, gene first": format_pairs("{gene}\t{term}"),
    "no header, evidence last": format_pairs("{term}\t{gene}\tIDA"),
    "no header, identifier between": format_pairs("{term}\tR-1\t{gene}"),
    "joined": "term\tgenes\nCell\xa0cycle\tTP53;CDK1;BRCA1\nDNA repair\tBRCA1, ATM, MLH1, MSH2\n",
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("saved_by_windows", [False, True])
def test_every_layout_gives_the_same_sets(tmp_path, layout, saved_by_windows):
    text, path = LAYOUTS[layout], tmp_path / "sets.txt"
    windows = gzip.compress(text.replace("\n", "\r\n").encode("utf-16"))
    path.write_bytes(windows if saved_by_windows else text.encode())
    assert get_members(load_gene_sets(path)) == SETS


def test_sets_in_memory_and_in_a_workbook_are_read(tmp_path):
    table = pd.DataFrame(PAIRS, columns=["term", "gene"])
    table.to_excel(tmp_path / "sets.xlsx", index=False)
    for source in (SETS, table, tmp_path / "sets.xlsx"):
        assert get_members(load_gene_sets(source)) == SETS


def test_a_regulator_named_as_its_sets_description_is_no_member(write):
    gmt = "MYC targets\tMYC\tTP53\tCDK1\nTP53 targets\tTP53\tMDM2\tMYC\n"
    assert get_members(load_gene_sets(write("tf.gmt", gmt)))["MYC targets"] == {"TP53", "CDK1"}


def test_libraries_in_different_identifiers_share_their_genes(write, gene_info):
    kegg = write("kegg.tsv", "path:hsa04115\thsa:7157\npath:hsa04115\thsa:1029\n")
    gmt = write("old.gmt", "hsa00001\tA pathway\tP53\tTP53\tH3F3A\tP16\n")
    sets = load_gene_sets([gmt, kegg, gmt], names=load_gene_names(gene_info))
    assert get_members(sets, "name") == {
        "hsa04115": {"TP53", "CDKN2A"},
        "A pathway": {"TP53", "H3-3A", "P16"},
    }
    assert sets.terms["library"].tolist() == ["kegg", "old"]
    assert list(sets.names.get_symbols(["7157", "h3f3a"], source="x")) == ["TP53", "H3-3A"]


@pytest.mark.parametrize(
    ("text", "ontology", "cause"),
    [
        ("", OBO, "holds no table"),
        ("term\tgene\n", OBO, "no gene sets"),
        ("A\nB\nC\n", OBO, "Cannot tell terms from genes"),
        (OBO, OBO, "is an ontology"),
        (format_gaf_line("Trp53", 2, taxon="taxon:10090"), OBO, r"another species \(mouse"),
        (format_gaf_line("A", 2) + format_gaf_line("B", 2)[:30], OBO, "Line 2 .* truncated"),
        (format_gaf_line("A", 77), OBO, "not a slim"),
        (format_gaf_line("A", 2), "A\tB\n", "not an ontology"),
        (format_gaf_line("A", 2), OBO.replace("id: GO:0000001", "id: GO:0000009"), "truncated"),
        (format_gaf_line("A", 2), None, "`ontology`"),
    ],
    ids=range(10),
)
def test_bad_files_are_refused_with_the_cause(write, monkeypatch, tmp_path, text, ontology, cause):
    monkeypatch.setenv("METHYLENS_CACHE", str(tmp_path / "cache"))
    with pytest.raises(InputError, match=cause):
        load_gene_sets(write("sets.txt", text), ontology=ontology and write("go.obo", ontology))


def test_mouse_sets_are_not_made_human_by_gene_info(gene_info):
    with pytest.raises(InputError, match="another species"):
        load_gene_sets({"set": ["Cdkn2a", "Pou5f1", "Trp53"]}, names=load_gene_names(gene_info))


@pytest.mark.parametrize(("file", "species"), [("mgi", "mouse"), ("pombase", "fission yeast")])
def test_real_annotations_of_other_species_are_refused(real_data, file, species):
    with pytest.raises(InputError, match=f"another species .{species}"):
        load_gene_sets(real_data / "formats" / "gaf" / f"{file}_head.gaf")


def test_real_gmt_files_are_read_whole(real_data):
    paths = sorted((real_data / "genesets").glob("*.gmt.gz"))
    assert paths
    for path in paths:
        expected = {}
        for line in gzip.decompress(path.read_bytes()).decode().splitlines():
            term, _, *genes = line.split("\t")
            expected.setdefault(term.strip(), set()).update(filter(None, genes))
        sizes = {term: len(genes) for term, genes in get_members(load_gene_sets(path)).items()}
        assert sizes == {term: len(genes) for term, genes in expected.items() if term and genes}


def test_real_go_ancestors_equal_goatools(real_data, tmp_path):
    parser = pytest.importorskip("goatools.obo_parser")
    obo = tmp_path / "go.obo"
    obo.write_bytes(gzip.decompress((real_data / "genesets" / "go-basic.obo.gz").read_bytes()))
    graph = parser.GODag(str(obo), {"relationship"}, prt=None)

    def get_ancestors(term):
        parents = (*term.parents, *term.relationship.get("part_of", ()))
        return {term.id}.union(*map(get_ancestors, parents))

    term_by_gene = {f"G{index}": term for index, term in enumerate(sorted(graph)[::150])}
    sets = load_gene_sets({term: [gene] for gene, term in term_by_gene.items()}, ontology=obo)
    for gene, has_term in zip(sets.genes, sets.membership.T.toarray(), strict=True):
        assert set(sets.terms["term"][has_term]) == get_ancestors(graph[term_by_gene[gene]])


def test_the_words_go_and_kegg_use_the_downloads_and_bring_gene_info(
    tmp_path, monkeypatch, gene_info
):
    monkeypatch.setenv("METHYLENS_CACHE", str(tmp_path))
    downloads = {
        "goa_human.gaf.gz": format_gaf_line("TP53", 2),
        "go-basic.obo": OBO,
        "kegg.gmt": "hsa04115\tp53 signaling\tP53\t1029\n",
        "Homo_sapiens.gene_info.gz": gene_info.read_text(),
    }
    (tmp_path / "downloads").mkdir()
    for name, text in downloads.items():
        (tmp_path / "downloads" / name).write_text(text)
    sets = load_gene_sets(["kegg", "GO"])
    assert sets.terms["library"].tolist() == ["GO", "GO", "KEGG"]
    assert get_members(sets, "name")["p53 signaling"] == {"TP53", "CDKN2A"}

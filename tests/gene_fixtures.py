"""Fixtures that the tests of annotation and enrichment share."""

from types import SimpleNamespace

import pytest

import methylens
from methylens.annotation.gene_sets import load_gene_sets
from methylens.annotation.genes import load_gene_names
from methylens.annotation.probes import load_annotation

GENE_INFO = """\
#tax_id\tGeneID\tSymbol\tSynonyms\tdbXrefs\tSymbol_from_nomenclature_authority
9606\t7157\tTP53\tP53|LFS1\tHGNC:HGNC:11998|Ensembl:ENSG00000141510\tTP53
9606\t3020\tH3-3A\tH3F3A|H3F3\tEnsembl:ENSG00000163041\tH3-3A
9606\t23157\tSEPTIN6\tSEPT6|SEPT2\t-\tSEPTIN6
9606\t4735\tSEPTIN2\tSEPT2\t-\tSEPTIN2
9606\t1029\tCDKN2A\tP16|ARF\t-\tCDKN2A
9606\t10092\tARPC5\tP16|TP53\t-\tARPC5
9606\t5460\tPOU5F1\tOCT4\t-\tPOU5F1
9606\t4512\tCOX1\t-\t-\tMT-CO1
9606\t55732\tC1orf112\t-\t-\t-
10090\t22059\tTrp53\tbbl\t-\tTrp53
"""


@pytest.fixture
def write(tmp_path):
    def write_file(name, text):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write_file


@pytest.fixture
def gene_info(write):
    return write("gene_info.tsv", GENE_INFO)


@pytest.fixture(scope="session")
def study():
    return methylens.simulate("enrich")


@pytest.fixture(scope="session")
def files(study, tmp_path_factory):
    return study.save(tmp_path_factory.mktemp("enrich") / "inputs")


@pytest.fixture(scope="session")
def human(real_data):
    """All of GO, and the whole 450K array."""
    directory = real_data / "genesets"
    names = load_gene_names(directory / "Homo_sapiens.gene_info.gz")
    return SimpleNamespace(
        names=names,
        go=load_gene_sets(
            directory / "human.gaf.gz", ontology=directory / "go-basic.obo.gz", names=names
        ),
        array=load_annotation(real_data / "annotation" / "hm450_manifest.csv.gz"),
    )

"""Files of gene sets: GAF, GMT and tables. Each becomes rows of term, name, gene."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

import pandas as pd
import polars as pl

from methylens.annotation.species import HUMAN_TAXON, create_species_error
from methylens.config.types import Source
from methylens.data.columns import find_column, normalize_column_name
from methylens.io.files import is_workbook, read_prefix, read_text, resolve_path
from methylens.io.formats.workbook import read_workbook_rows
from methylens.io.table_cache import load_cached_tables
from methylens.io.tables import get_source_name, is_path, read_table
from methylens.io.text import layout
from methylens.io.text.numbers import MISSING_TOKENS
from methylens.runtime.errors import InputError, format_examples
from methylens.runtime.provenance import log_event, log_items

GO_TERM = r"^GO:\d{7}$"
_TERM_COLUMNS = (
    *("term", "term id", "go id", "go", "go term accession", "gs_name", "set", "gene set"),
    *("set name", "pathway id", "pathway", "category", "module", "ont"),
)
_GENE_COLUMNS = (
    *("gene", "gene symbol", "symbol", "hgnc symbol", "gene name", "genes", "gene id"),
    *("entrez", "entrez id", "entrez_gene", "ensembl", "ensembl_gene", "gene stable id"),
)
_NAME_COLUMNS = ("term name", "name", "description", "go term name")
_GAF_LINE = re.compile(r"^(?:[^\t\n]*\t){4}GO:\d+\t", re.MULTILINE)
_GAF_FIELDS = {
    "database": 0,
    "gene": 2,
    "qualifier": 3,
    "term": 4,
    "evidence": 6,
    "type": 11,
    "taxon": 12,
}
_NON_GENE_DATABASES = ("RNAcentral", "ComplexPortal")
_GENE_NAME = r"hsa:\d+|[A-Z0-9][A-Z0-9.|@-]*(?:orf\d+)?"
_NEGATED = r"\bNOT\b"
_SCHEMA = pl.Schema({"term": pl.String(), "name": pl.String(), "gene": pl.List(pl.String)})
_DESCRIPTION = "gene sets"


def read_members(source: Source | Mapping[str, Iterable[str]]) -> pl.DataFrame:
    """Return one library's rows of term, name and gene. Names are null in a GAF, else may be ""."""
    if is_path(source):
        members = load_cached_tables(resolve_path(source), "gene-sets-6", _parse_library)["members"]
    elif isinstance(source, Mapping):
        lists = ((str(term), "", _to_gene_list(genes)) for term, genes in source.items())
        members = _clean_members(_explode_sets(lists))
    else:
        members = _clean_members(_read_table_members(source))
    if members.is_empty():
        raise InputError(
            f"There are no gene sets in {get_source_name(source, _DESCRIPTION)}. Give a GAF, a "
            "GMT, or a table with the columns term and gene."
        )
    return members


def _parse_library(path: Path) -> dict[str, pl.DataFrame]:
    return {"members": _clean_members(_read_file(path))}


def _clean_members(members: pl.DataFrame) -> pl.DataFrame:
    members = members.with_columns(pl.col("term", "name").str.replace_all("\xa0", " "))
    return members.filter(
        pl.col("term") != "", ~pl.col("gene").str.to_lowercase().is_in(MISSING_TOKENS)
    )


def _read_file(path: Path) -> pl.DataFrame:
    prefix = read_prefix(path)
    if prefix.startswith(b"PAR1"):
        return _read_table_members(path)
    if is_workbook(prefix):
        rows = read_workbook_rows(path)
    else:
        text = read_text(path)
        if text.startswith("!gaf-version") or _GAF_LINE.search(text, 0, 100_000):
            return _parse_gaf(text, path.name)
        if "\n[Term]\n" in text[:100_000]:
            raise InputError(
                f"{path.name} is an ontology, which names no genes. Give it as `ontology`, and the "
                "annotations (a GAF file) as `sets`."
            )
        separator = "\t" if "\t" in text else layout.detect_separator(text)
        rows = [row for _, row in layout.split_rows(text, separator, path.name)]
    rows = [row for row in rows if any(row) and not layout.is_comment(row)]
    if _has_sets_in_columns(rows):
        log_event("read", path.name, "one gene set in each column")
        return _parse_columns(rows)
    is_table = not rows or _has_header(rows) or not any(any(row[2:]) for row in rows)
    return _read_table_members(path) if is_table else _parse_gmt(rows, path.name)


def _has_header(rows: layout.Rows) -> bool:
    terms, genes = (
        set(map(normalize_column_name, words)) for words in (_TERM_COLUMNS, _GENE_COLUMNS)
    )
    headers = (set(map(normalize_column_name, row[:50])) for row in rows[:20])
    return any(header & terms and header & genes for header in headers)


def _has_sets_in_columns(rows: layout.Rows) -> bool:
    """Whether a row of titles stands over columns of distinct genes, as in GMX or a spreadsheet."""
    if len(rows) < 4 or len(rows[0]) < 2 or _get_gene_fraction(rows[0]) > 0.5 or _has_header(rows):
        return False
    columns = ([row[index] for row in rows[2:] if row[index:] and row[index]] for index in (0, 1))
    return all(
        _get_gene_fraction(fields) > 0.9 and len(set(fields)) == len(fields) for fields in columns
    )


def _get_gene_fraction(fields: Iterable[str]) -> float:
    is_gene = [re.fullmatch(_GENE_NAME, field) is not None for field in fields if field]
    return sum(is_gene) / max(1, len(is_gene))


def _parse_columns(rows: layout.Rows) -> pl.DataFrame:
    # GMX has a row of descriptions below the titles.
    genes = rows[1:] if _get_gene_fraction(rows[1]) > 0.5 else rows[2:]
    return _explode_sets(
        (title, "", [row[index] for row in genes if row[index:]])
        for index, title in enumerate(rows[0])
    )


def _parse_gaf(text: str, name: str) -> pl.DataFrame:
    lines = pl.DataFrame({"line": text.split("\n")}).with_row_index("number", offset=1)
    fields = pl.col("line").str.split("\t").list
    rows = lines.filter(pl.col("line").str.contains(r"^[^!\s]")).select(
        "number",
        **{field: fields.get(index, null_on_oob=True) for field, index in _GAF_FIELDS.items()},
    )
    if len(short_rows := rows.filter(pl.col("taxon").is_null())):
        raise InputError(
            f"Line {short_rows['number'][0]:,} of {name} has fewer than the 15 to 17 tab-separated "
            "columns of a GAF, so the file is truncated or corrupt. Download it again."
        )
    # A second taxon is that of a partner, such as a virus.
    rows = rows.with_columns(pl.col("taxon").str.extract(r"(\d+)").fill_null(HUMAN_TAXON))
    is_foreign = pl.col("taxon") != HUMAN_TAXON
    is_complex = pl.col("type").str.contains("(?i)complex")
    is_non_gene = is_complex | pl.col("database").is_in(_NON_GENE_DATABASES)
    if len(rows) and rows.filter(~is_foreign).is_empty():
        raise create_species_error(name, rows["taxon"][0], "HUMAN-uniprot.gaf.gz")
    for reason, drop_mask in {
        "annotations of other species": is_foreign,
        "annotations of complexes and RNAs that name no gene": is_non_gene,
        "annotations qualified by NOT": pl.col("qualifier").str.contains(_NEGATED),
        "annotations with evidence code ND (no data)": pl.col("evidence") == "ND",
    }.items():
        if count := len(rows.filter(drop_mask)):
            log_event("dropped", name, reason, count=count)
            rows = rows.filter(~drop_mask)
    return rows.select("term", pl.lit(None, pl.String).alias("name"), "gene").unique()


def _parse_gmt(rows: layout.Rows, name: str) -> pl.DataFrame:
    if _has_one_gene_per_line(rows):
        log_event(
            "read", name, "no header, so taken to hold terms, then genes; the rest is ignored"
        )
        return _explode_sets((row[0], "", row[1:2]) for row in rows)
    if _lacks_descriptions(rows):
        log_event("read", name, "the second field of each line as a gene, not a description")
        rows = [[row[0], "", *row[1:]] for row in rows]
    log_items("dropped", name, "lines without genes", (row[0] for row in rows if not any(row[2:])))
    sets = [row for row in rows if any(row[2:])]
    terms = pd.Index([row[0] for row in sets])
    log_items("matched", name, "sets on several lines, merged", terms[terms.duplicated()].unique())
    # The second field is a title only beside a bare identifier; elsewhere it is a link or filler.
    titled_pattern = re.compile(r"[A-Za-z:_-]+\d{3,}\t(?!http).{4,}")
    members = _explode_sets(
        (row[0], row[1] if titled_pattern.fullmatch("\t".join(row[:2])) else "", row[2:])
        for row in sets
    )
    # Enrichr may put a weight after a gene.
    return members.with_columns(pl.col("gene").str.replace(r",[-\d.eE]+$", ""))


def _has_one_gene_per_line(rows: layout.Rows) -> bool:
    """Whether terms repeat, each time with another gene where a GMT has its description."""
    pairs = {(row[0], row[1]) for row in rows if row[1:]}
    repeats = len(pairs) >= 2 * len({row[0] for row in rows})
    return repeats and _get_gene_fraction(gene for _, gene in pairs) > 0.9


def _lacks_descriptions(rows: layout.Rows) -> bool:
    """Whether the second fields are genes. A regulator named again beside its set is not one."""
    second_fields = {row[1] for row in rows if row[1:] and row[1] not in row[0]}
    if len(second_fields) < max(2, len(rows) / 10) or _get_gene_fraction(second_fields) < 0.9:
        return False
    return any(not second_fields.isdisjoint(row[2:]) for row in rows)


def _explode_sets(sets: Iterable[tuple[str, str, list[str]]]) -> pl.DataFrame:
    return pl.DataFrame(list(sets), _SCHEMA, orient="row").explode("gene").drop_nulls()


def _to_gene_list(genes: Iterable[object]) -> list[str]:
    return [genes] if isinstance(genes, str) else [str(gene).strip() for gene in genes]


def _read_table_members(source: Source) -> pl.DataFrame:
    name, words = get_source_name(source, _DESCRIPTION), (*_TERM_COLUMNS, *_GENE_COLUMNS)
    table = read_table(source, _DESCRIPTION, header_words=words)
    term, gene = find_column(table, *_TERM_COLUMNS), find_column(table, *_GENE_COLUMNS)
    title = find_column(table, *_NAME_COLUMNS) if term and gene else None
    if not (term and gene):
        if table.shape[1] != 2:
            raise InputError(
                f"Cannot tell terms from genes in {name}, whose first row is "
                f"{format_examples(table.columns)}. Give a GAF, a GMT, or the columns term and "
                "gene."
            )
        if term or gene:
            term = term or table.columns.drop(gene)[0]
            gene = table.columns.drop(term)[0]
        else:
            table = read_table(source, _DESCRIPTION, header=False)
            term, gene = _detect_columns(table, name)
    if qualifier := find_column(table, "qualifier"):
        is_negated = table[qualifier].str.contains(_NEGATED)
        log_items("dropped", name, "annotations qualified by NOT", table[gene][is_negated])
        table = table[~is_negated]
    columns = {"term": table[term], "name": table[title] if title else "", "gene": table[gene]}
    members = pl.from_pandas(pd.DataFrame(columns)).cast(pl.String)
    members = members.with_columns(
        pl.col("term").str.strip_prefix("path:"), pl.col("gene").str.extract_all(r"[^;,\s]+")
    )
    return members.explode("gene").drop_nulls()


def _detect_columns(table: pd.DataFrame, name: str) -> tuple[str, str]:
    """The two columns of a table without a header. The term is first unless it looks like genes."""
    first, second = table.columns
    gene_fractions = [table[column].str.fullmatch(_GENE_NAME).mean() for column in (first, second)]
    distinct_counts = table.nunique()
    if abs(gene_fractions[0] - gene_fractions[1]) > 0.3:
        is_swapped = gene_fractions[0] > gene_fractions[1]
    else:
        is_swapped = distinct_counts[first] > 2 * distinct_counts[second]
    term, gene = (second, first) if is_swapped else (first, second)
    description = f"terms such as {table[term].iloc[0]!r} and genes such as {table[gene].iloc[0]!r}"
    log_event("read", name, f"no header, so taken to hold {description}")
    return term, gene

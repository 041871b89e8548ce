"""GEO series matrices, and GEO's sample metadata."""

import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import pandas as pd

from methylens.data.matrix import Matrix, check_unique_samples
from methylens.io.formats.base import InputFile, ReadOptions
from methylens.io.formats.delimited import parse_delimited
from methylens.io.text.layout import Rows, split_rows
from methylens.runtime.errors import InputError, format_examples

PLATFORMS = {
    "GPL8490": "27K",
    "GPL13534": "450K",
    "GPL16304": "450K",
    "GPL21145": "EPIC",
    "GPL23976": "EPIC",
    "GPL33022": "EPICv2",
}
MAX_HEADER_BYTES = 500e6

_KEY = re.compile(rb'^"?!(?:Series|Sample)_\w+"?([\t,;])', re.MULTILINE)
_BEGIN = re.compile(rb'^"?!series_matrix_table_begin.*\n?', re.MULTILINE)
_END = b"!series_matrix_table_end"
_FIELDS = ("title", "source_name", "description", "platform_id", "supplementary_file")
_CHIP_POSITION = r"(\d{10,12}_R\d\dC\d\d)"


@dataclass(frozen=True)
class SeriesMatrix:
    """A series matrix whose header has been parsed."""

    source: str
    samples: pd.DataFrame
    supplements: list[str]
    line_offset: int
    remaining_blocks: Iterator[bytes]

    def iterate_table(self) -> Iterator[bytes]:
        """Yield the table's blocks of lines. Refuses a table that is empty or has no end marker."""
        prefix = b""
        while prefix.count(b"\n") < 3 and (block := next(self.remaining_blocks, b"")):
            prefix += block
        if _END in prefix and len(prefix.partition(_END)[0].strip(b'"\n').splitlines()) < 2:
            raise build_empty_table_error(self.source, self.samples, self.supplements)
        has_ended = False
        for block in itertools.chain([prefix], self.remaining_blocks):
            has_ended = has_ended or _END in block
            if not has_ended and not block.endswith(b"\n"):
                break
            yield block
        if not has_ended:
            raise _build_truncation_error(self.source, "end")

    def add_metadata(self, matrix: Matrix) -> Matrix:
        samples = self.samples.reindex(matrix.sample_names)
        return replace(matrix, samples=samples, platform=get_stated_platform(samples))


def is_series(file: InputFile) -> bool:
    return _KEY.search(file.text_prefix[:10_000]) is not None


def read_series(file: InputFile, options: ReadOptions) -> Matrix:
    series = open_series(file)
    matrix = parse_delimited(
        series.iterate_table(), file.label, line_offset=series.line_offset, is_transposed=False
    )
    return series.add_metadata(matrix)


def read_series_samples(file: InputFile) -> pd.DataFrame:
    return open_series(file).samples


def open_series(file: InputFile) -> SeriesMatrix:
    source, blocks, header = file.label, file.iterate_blocks(), bytearray()
    for block in blocks:
        begin = _BEGIN.search(block)
        header += block[: begin.end()] if begin else block
        if begin or len(header) > MAX_HEADER_BYTES:
            break
    if begin is None or (key := _KEY.search(header)) is None:
        raise _build_truncation_error(source, "begin")
    lines = header.decode().split("\n")
    rows = [row for line in lines for _, row in split_rows(line, key[1].decode(), source) if row]
    supplements = [row[1] for row in rows if row[0] == "!Series_supplementary_file" and row[1:]]
    blocks = itertools.chain(filter(None, [block[begin.end() :]]), blocks)
    return SeriesMatrix(source, _parse_samples(rows, source), supplements, len(lines) - 1, blocks)


def _parse_samples(rows: Rows, source: str) -> pd.DataFrame:
    lines = [
        (row[0].removeprefix("!Sample_").removesuffix("_ch1"), row[1:])
        for row in rows
        if row[0].startswith("!Sample_")
    ]
    accessions = [name for name in dict(lines).get("geo_accession", []) if name]
    if not accessions:
        raise InputError(f"{source} has no line !Sample_geo_accession. Download it again.")
    check_unique_samples(accessions, source)
    attributes = {
        accession: [_parse_attribute(key, fields[i]) for key, fields in lines if i < len(fields)]
        for i, accession in enumerate(accessions)
    }
    return build_sample_table(attributes)


def _parse_attribute(key: str, field: str) -> tuple[str, str]:
    """Characteristics are keyed by their own tags, as one line can hold several."""
    if key != "characteristics":
        return (key if key in _FIELDS else ""), field
    tag, colon, value = field.partition(": " if ": " in field else ":")
    return (tag.strip(), value.strip()) if colon else (key, field)


def build_sample_table(attributes: dict[str, list[tuple[str, str]]]) -> pd.DataFrame:
    """Return one row a sample and one column a key; a repeated key's values are joined by `; `."""
    rows = []
    for pairs in attributes.values():
        values: dict[str, list[str]] = {}
        for key, value in pairs:
            if key and value and value != "NONE":
                values.setdefault(key, []).append(value)
        rows.append({key: "; ".join(texts) for key, texts in values.items()})
    table = pd.DataFrame(rows, index=pd.Index(list(attributes), dtype=object, name="geo_accession"))
    if "supplementary_file" in table:
        # Supplementary tables often name their samples by chip and position, as IDAT files do.
        chips = table.pop("supplementary_file").str.extract(_CHIP_POSITION, expand=False)
        table = table.assign(chip_position=chips).dropna(axis=1, how="all")
    return table


def get_stated_platform(samples: pd.DataFrame) -> str | None:
    platforms = {PLATFORMS.get(accession) for accession in samples.get("platform_id", [])}
    return platforms.pop() if len(platforms) == 1 else None


def build_empty_table_error(source: str, samples: pd.DataFrame, urls: Iterable[str]) -> InputError:
    names = [url.rpartition("/")[2] for url in urls]
    return InputError(
        f"{source} describes {len(samples):,} samples ({format_examples(samples.columns, 6)}), but "
        "its table of values is empty. GEO keeps them in the series' supplementary files"
        f"{f' ({format_examples(names)})' if names else ''}: `methylens fetch geo ACCESSION --part "
        "suppl` downloads those. Give one as the matrix, and this file as `samples`."
    )


def _build_truncation_error(source: str, marker: str) -> InputError:
    return InputError(
        f"{source} is truncated: it lacks the line !series_matrix_table_{marker}. "
        "Download it again."
    )

"""GEO's MINiML families: an XML file that names a headerless table for each sample."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, fromstring

import pandas as pd

from methylens.data.matrix import Matrix
from methylens.io.files import iterate_line_blocks, read_bytes
from methylens.io.formats import geo_series
from methylens.io.formats.base import InputFile, ReadOptions
from methylens.io.formats.collection import SampleCollection
from methylens.io.formats.delimited import parse_delimited
from methylens.runtime.errors import InputError, format_examples
from methylens.runtime.provenance import log_items

_FIELDS = {
    "title": "Title",
    "source_name": "Source",
    "description": "Description",
    "supplementary_file": "Supplementary-Data",
}


@dataclass(frozen=True)
class _Family:
    path: Path
    samples: pd.DataFrame
    tables: dict[str, Element]
    """The `Data-Table` of each sample that has one."""
    supplements: list[str]

    def select_samples(self, data_type: str) -> list[str]:
        """Return the samples on methylation arrays, or else those on the commonest platform."""
        if not self.tables:
            raise geo_series.build_empty_table_error(self.path.name, self.samples, self.supplements)
        platforms = self.samples.reindex(columns=["platform_id"]).iloc[:, 0].fillna("")
        platforms = platforms[list(self.tables)]
        is_selected = platforms.isin(geo_series.PLATFORMS)
        if not is_selected.all() and (data_type == "expression" or not is_selected.any()):
            is_selected = platforms == platforms[~is_selected].mode()[0]
        names = list(platforms.index[is_selected])
        others = self.samples.index.difference(names)
        log_items(
            "warning", self.path.name, "samples on another platform or without values", others
        )
        if missing := [path for path in map(self.get_path, names) if path and not path.is_file()]:
            raise InputError(
                f"{self.path.name} names tables that are not beside it: "
                f"{format_examples(path.name for path in missing)}. Give the MINiML archive, with "
                "all of its parts in one directory. The XML alone can serve as `samples`."
            )
        return names

    def get_path(self, sample: str) -> Path | None:
        name = _get_text(self.tables[sample].find("External-Data"))
        return self.path.parent / Path(name).name if name else None

    def read_sample(self, sample: str) -> Matrix:
        table, path = self.tables[sample], self.get_path(sample)
        source = path.name if path else f"{sample} in {self.path.name}"
        inline = (table.findtext("Internal-Data") or "").strip("\n ").encode()
        blocks: Iterator[bytes] = iterate_line_blocks(path) if path else iter([inline])
        header = "\t".join(_get_text(name) for name in table.iterfind("Column/Name")) + "\n"
        blocks = itertools.chain([header.encode()], blocks)
        matrix = parse_delimited(blocks, source, line_offset=-1, is_transposed=False)
        row_count = next((data.get("rows", "") for data in table.iterfind("*[@rows]")), "")
        if row_count.isdigit() and matrix.shape[0] < int(row_count):
            raise InputError(
                f"{source} is truncated: it has {matrix.shape[0]:,} of {int(row_count):,} rows. "
                "Download the archive again."
            )
        if matrix.shape[1] > 1:
            raise InputError(f"{source} has no single column VALUE. Use the series matrix instead.")
        samples = self.samples.loc[[sample]]
        return replace(matrix, samples=samples, platform=geo_series.get_stated_platform(samples))


def is_miniml(file: InputFile) -> bool:
    return b"<MINiML" in file.prefix[:1000]


def open_miniml(file: InputFile, options: ReadOptions) -> SampleCollection:
    family = _parse_family(file.path)
    return SampleCollection(
        file.label, family.select_samples(options.data_type), family.read_sample
    )


def read_miniml_samples(file: InputFile) -> pd.DataFrame:
    return _parse_family(file.path).samples


def _parse_family(path: Path) -> _Family:
    try:
        root = fromstring(read_bytes(path))
    except (ParseError, LookupError) as error:
        raise InputError(
            f"{path.name} is truncated or corrupt ({error}). Download it again."
        ) from error
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    samples = {
        _get_text(sample.find("Accession")) or sample.get("iid", ""): sample
        for sample in root.iterfind("Sample")
    }
    tables = {
        name: table
        for name, sample in samples.items()
        if (table := sample.find("Data-Table")) is not None
        and (_get_text(table.find("External-Data")) or _get_text(table.find("Internal-Data")))
    }
    attributes = {name: _list_attributes(sample) for name, sample in samples.items()}
    supplements = [_get_text(file) for file in root.iterfind("Series/Supplementary-Data")]
    return _Family(path, geo_series.build_sample_table(attributes), tables, supplements)


def _list_attributes(sample: Element) -> list[tuple[str, str]]:
    parents = [sample, *sample.findall("Channel")[:1]]
    pairs = [
        (key, _get_text(element))
        for key, tag in _FIELDS.items()
        for parent in parents
        for element in parent.iterfind(tag)
    ]
    characteristics = parents[-1].iterfind("Characteristics")
    pairs += [(item.get("tag", "characteristics"), _get_text(item)) for item in characteristics]
    return pairs + [("platform_id", ref.get("ref", "")) for ref in sample.iterfind("Platform-Ref")]


def _get_text(element: Element | None) -> str:
    return "" if element is None else (element.text or "").strip()

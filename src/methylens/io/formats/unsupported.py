"""Files that are given as a matrix by mistake, each with what to give instead."""

import re
from typing import NoReturn

from methylens.io.formats.base import InputFile
from methylens.runtime.errors import InputError

_BINARY_REASONS = {
    rb"\AIDAT[\0-\x09]": (
        "is an IDAT file of raw intensities. Run `methylens idat` (in Python, process_idats) on "
        "its directory, and give the betas.h5ad that it writes."
    ),
    rb"\A%PDF": "is a PDF document. Give the table as text or xlsx.",
    rb"\A(BAM\x01|CRAM)": "holds aligned reads. Call methylation with Bismark or modkit first.",
    rb"\A\x80[\x02-\x05]": "is a Python pickle, which could run code. Save it as Parquet.",
}
_TEXT_REASONS = {
    rb"(?i)\A\s*<(!doctype html|html)": "is a web page, not data. Download it again.",
    rb"\Aversion https://git-lfs": "is a Git LFS pointer. Run `git lfs pull` to get the file.",
    rb"(?m)^\^(PLATFORM|SERIES|SAMPLE|DATABASE) = ": (
        "is in GEO's SOFT format, which is not read. Give the series matrix or the MINiML archive."
    ),
    rb"(?m)^!gaf-version": "is a gene annotation (GAF) file. Give it as `sets`.",
    rb'\A\s*\[\s*\{[\s\S]*"associated_entities"|\AFile ID\WFile Name\W': (
        "lists a GDC download. Put it in the directory of the downloaded files, and give that."
    ),
    rb"\Aid\Wfilename\Wmd5\W": (
        "is a GDC manifest. Download its files with gdc-client, and give their directory."
    ),
    rb"(?im)^(?!.*cg\d{6}).*\bSentrix_?Position(_A)?\b": "is a sample sheet. Give it as `samples`.",
    rb"(?m)^\[Assay\]|\A#id\tgene\tchrom\t|\A\W?CpG_chrm\W+CpG_beg\W.*genesUniq": (
        "is probe annotation and holds no measurements. Give it as `annotation`."
    ),
}


def is_unsupported_binary(file: InputFile) -> bool:
    return _find_reason(_BINARY_REASONS, file.prefix) is not None


def is_unsupported_text(file: InputFile) -> bool:
    return _find_reason(_TEXT_REASONS, file.text_prefix) is not None


def raise_unsupported(file: InputFile, options: object = None) -> NoReturn:
    reason = _find_reason(_BINARY_REASONS, file.prefix)
    raise InputError(f"{file.label} {reason or _find_reason(_TEXT_REASONS, file.text_prefix)}")


def _find_reason(reasons: dict[bytes, str], prefix: bytes) -> str | None:
    return next((text for key, text in reasons.items() if re.search(key, prefix[:4096])), None)

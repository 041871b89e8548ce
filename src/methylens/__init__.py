"""From Illumina DNA methylation data to genes, with scores that hold on new samples."""

import pkgutil
from typing import TYPE_CHECKING, Any

from methylens.results.renderer import Renderer

# Names load on first use, so that importing the package and `--help` stay quick.
_MODULES = {
    "InputError": "runtime.errors",
    "ParameterError": "runtime.errors",
    "build_compendium": "analyses.compendium.api",
    "call_methylation_states": "analyses.states.api",
    "check_sample_quality": "analyses.qc.api",
    "collapse": "analyses.collapse.api",
    "differential": "analyses.differential.api",
    "enrich": "analyses.enrich.api",
    "estimate_cell_fractions": "analyses.deconvolve.api",
    "fetch": "remote.api",
    "filter_probes": "preprocess.api",
    "find_regions": "analyses.regions.api",
    "find_signature": "analyses.signature.api",
    "load_annotation": "annotation.probes",
    "load_gene_names": "annotation.genes",
    "load_gene_sets": "annotation.gene_sets",
    "load_model": "analyses.models",
    "normalise_ratios": "preprocess.api",
    "overlap": "analyses.probes.studies",
    "predict_function": "analyses.function.api",
    "predict_regulation": "analyses.regulation.api",
    "process_idats": "analyses.idat.api",
    "read": "io.api",
    "regulation_features": "analyses.regulation.api",
    "remove_batch": "preprocess.api",
    "rerun_analysis": "rerun",
    "scan_pairs": "analyses.probes.api",
    "select_probes": "analyses.probes.api",
    "simulate": "simulation.api",
}
__all__ = list(_MODULES)

if TYPE_CHECKING:
    from methylens.analyses.collapse.api import collapse as collapse
    from methylens.analyses.compendium.api import build_compendium as build_compendium
    from methylens.analyses.deconvolve.api import estimate_cell_fractions as estimate_cell_fractions
    from methylens.analyses.differential.api import differential as differential
    from methylens.analyses.enrich.api import enrich as enrich
    from methylens.analyses.function.api import predict_function as predict_function
    from methylens.analyses.idat.api import process_idats as process_idats
    from methylens.analyses.models import load_model as load_model
    from methylens.analyses.probes.api import scan_pairs as scan_pairs
    from methylens.analyses.probes.api import select_probes as select_probes
    from methylens.analyses.probes.studies import overlap as overlap
    from methylens.analyses.qc.api import check_sample_quality as check_sample_quality
    from methylens.analyses.regions.api import find_regions as find_regions
    from methylens.analyses.regulation.api import predict_regulation as predict_regulation
    from methylens.analyses.regulation.api import regulation_features as regulation_features
    from methylens.analyses.signature.api import find_signature as find_signature
    from methylens.analyses.states.api import call_methylation_states as call_methylation_states
    from methylens.annotation.gene_sets import load_gene_sets as load_gene_sets
    from methylens.annotation.genes import load_gene_names as load_gene_names
    from methylens.annotation.probes import load_annotation as load_annotation
    from methylens.io.api import read as read
    from methylens.preprocess.api import filter_probes as filter_probes
    from methylens.preprocess.api import normalise_ratios as normalise_ratios
    from methylens.preprocess.api import remove_batch as remove_batch
    from methylens.remote.api import fetch as fetch
    from methylens.rerun import rerun_analysis as rerun_analysis
    from methylens.runtime.errors import InputError as InputError
    from methylens.runtime.errors import ParameterError as ParameterError
    from methylens.simulation.api import simulate as simulate


def _build_report(result: Any) -> Any:
    from methylens.report.registry import build_report

    return build_report(result)


Renderer.build_report = _build_report


def __getattr__(name: str) -> Any:
    if name == "__version__":
        from importlib.metadata import version

        return version("methylens")
    if name not in _MODULES:
        raise AttributeError(f"module 'methylens' has no attribute {name!r}")
    return pkgutil.resolve_name(f"methylens.{_MODULES[name]}:{name}")


def __dir__() -> list[str]:
    return sorted({*globals(), *_MODULES})

"""`methylens enrich`."""

from methylens.analyses.enrich.config import EnrichConfig
from methylens.cli.runner import build_command

run_command = build_command(
    "enrich", EnrichConfig, "enrich", "Test probes, genes or regions for enriched gene sets."
)

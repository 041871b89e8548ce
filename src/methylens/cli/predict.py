"""`methylens predict`."""

from dataclasses import dataclass, field
from inspect import signature
from pathlib import Path
from typing import Any

from methylens.analyses.regulation import config as regulation
from methylens.analyses.signature import config as signature_config
from methylens.cli.options import declare_options
from methylens.cli.runner import OutputConfig, run_analysis
from methylens.config.base import POSITIONAL, Config, iterate_options
from methylens.runtime.errors import InputError

_MODEL_CONFIGS = (regulation.PredictionConfig, signature_config.PredictionConfig)


@dataclass(frozen=True, kw_only=True)
class ModelConfig(Config):
    model: Path = field(metadata=POSITIONAL)
    """The model directory that `signature` or `regulation` wrote."""


@declare_options(ModelConfig, *_MODEL_CONFIGS, OutputConfig)
def run_command(model: Path, **keywords: Any) -> None:
    """Apply a saved model: classify new samples, or predict which genes go up or down.

    A signature's model needs only the methylation. A regulation model also needs the two groups.
    """
    from methylens.analyses.models import load_model

    predict = load_model(model).predict
    accepted = {*signature(predict).parameters, *vars(OutputConfig())}
    if rejected := [f"`{name}`" for name in keywords if name not in accepted]:
        raise InputError(f"The model in {model} does not accept {', '.join(rejected)}.")
    flags = [option.field.name for config in _MODEL_CONFIGS for option in iterate_options(config)]
    run_analysis("predict", predict, keywords, flags)

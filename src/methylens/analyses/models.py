"""`load_model`: a saved model of any analysis, ready to `.predict`."""

import os
import pkgutil
from typing import Any

from methylens.results.model_store import read_model
from methylens.runtime.errors import InputError

# Resolved by name, so that opening one type of model does not import the other.
_MODEL_CLASSES = {
    "signature": "methylens.analyses.signature.model:SignatureModel",
    "regulation": "methylens.analyses.regulation.model:RegulationModel",
}


def load_model(path: str | os.PathLike[str]) -> Any:
    """Open a saved model. It is JSON and plain arrays; nothing in it is executed.

    Parameters
    ----------
    path : str or PathLike
        The `model` directory that signature or regulation wrote, or the directory that holds it.

    Returns
    -------
    SignatureModel or RegulationModel
        Call its `predict` with the methylation of new samples.
    """
    saved = read_model(path)
    if saved.kind not in _MODEL_CLASSES:
        raise InputError(
            f"{saved.directory} holds a saved {saved.kind!r}, which predicts nothing. Give a model "
            "from methylens signature or methylens regulation. A probe selection is applied with "
            "methylens collapse."
        )
    return pkgutil.resolve_name(_MODEL_CLASSES[saved.kind]).from_saved(saved)

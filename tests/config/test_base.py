"""Each public function takes exactly its config's options, and documents them."""

import importlib
import inspect
from annotationlib import Format
from dataclasses import MISSING

import pytest

import methylens
import methylens.estimators
from methylens.config.base import Config, iterate_options
from methylens.config.shared import CohortConfig
from methylens.rerun import FUNCTION_BY_ANALYSIS

PUBLIC_OBJECTS = [
    getattr(module, name) for module in (methylens, methylens.estimators) for name in module.__all__
]


def get_parameters(function):
    return inspect.signature(function, annotation_format=Format.FORWARDREF).parameters


@pytest.mark.parametrize("analysis", FUNCTION_BY_ANALYSIS)
def test_keywords_and_defaults_equal_the_configs(analysis):
    module = importlib.import_module(f"methylens.analyses.{analysis}.config")
    config_class = next(
        value for name, value in vars(module).items() if name.lower() == f"{analysis}config"
    )
    assert issubclass(config_class, Config)
    expected = {option.field.name: option.field.default for option in iterate_options(config_class)}
    parameters = get_parameters(getattr(methylens, FUNCTION_BY_ANALYSIS[analysis]))
    actual = {
        name: MISSING if parameter.default is parameter.empty else parameter.default
        for name, parameter in parameters.items()
        if parameter.kind is not parameter.VAR_POSITIONAL or name in expected
    }
    assert actual.keys() == expected.keys()
    variadic = [name for name, item in parameters.items() if item.kind is item.VAR_POSITIONAL]
    assert actual == expected | dict.fromkeys(set(variadic) & actual.keys(), MISSING)


@pytest.mark.parametrize("public", PUBLIC_OBJECTS, ids=lambda public: public.__name__)
def test_public_objects_document_their_parameters_and_return_value(public):
    docstring = inspect.getdoc(public)
    assert docstring
    if isinstance(public, type) and issubclass(public, Exception):
        return
    entries = [line.partition(":")[0] for line in docstring.splitlines() if line[:1] != " "]
    documented = {name.strip(" *") for entry in entries for name in entry.split(",")}
    assert set(get_parameters(public)) <= documented
    assert isinstance(public, type) or "\nReturns\n-------\n" in docstring


def test_flat_keywords_round_trip_through_a_nested_config():
    config = CohortConfig.from_keywords({"methylation": "betas.tsv", "drop_sex": True, "other": 1})
    assert config.filters.drop_sex
    assert CohortConfig.from_keywords(config.to_keywords()) == config


def test_a_misspelt_keyword_is_refused():
    with pytest.raises(TypeError, match="dropsex"):
        methylens.differential("absent.tsv", group="group", dropsex=True)

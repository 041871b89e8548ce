"""Finds a result's page: that of `analyses/NAME` is in `report/NAME`."""

import importlib

from methylens.report.page import Page
from methylens.results.result import Result


def build_report(result: Result) -> Page:
    """Lay out the report of any result. Only its own page is imported."""
    package = type(result).__module__.removeprefix("methylens.analyses.").partition(".")[0]
    module = "prediction_page" if result.run.analysis == "predict" else "page"
    return importlib.import_module(f"methylens.report.{package}.{module}").build_page(result)

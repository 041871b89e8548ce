"""What every analysis returns."""

import dataclasses
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from methylens.io.writers import create_output_directory, write_json, write_table
from methylens.results.renderer import Renderer
from methylens.runtime.provenance import Run


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Result:
    """A frozen result. Each DataFrame field `name` is saved as `name.tsv`.

    A field declared with `field(metadata=UNSAVED)` serves only the report.
    """

    run: Run

    @property
    def parameters(self) -> dict[str, Any]:
        return dict(self.run.parameters)

    @property
    def seed(self) -> int | None:
        return self.run.parameters.get("seed")

    @property
    def versions(self) -> dict[str, str]:
        return dict(self.run.versions)

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """The tables that `save` writes, by file name without `.tsv`."""
        saved = (item.name for item in dataclasses.fields(self) if item.metadata != UNSAVED)
        values = {name: getattr(self, name) for name in saved}
        return {name: value for name, value in values.items() if isinstance(value, pd.DataFrame)}

    @property
    def plot(self) -> Any:
        """The report's figures by name: `result.plot.<name>()` returns a Matplotlib figure."""
        return Renderer.build_report(self).get_plots()

    def summary(self) -> list[str]:
        """The findings in a few lines, as the command prints them."""
        return [f"{name}: {len(table):,} rows" for name, table in self.tables.items()]

    def save(self, folder: str | Path, *, report: bool = True) -> Path:
        """Write the tables, `run.json`, the figures and `report.html`, completely or not at all.

        Parameters
        ----------
        folder : str or Path
            Output directory. An earlier run's files are replaced, unless they have been edited.
        report : bool
            Whether to write the figures and `report.html`.

        Returns
        -------
        Path
            The report, or the directory if there is none.
        """
        with (
            create_output_directory(folder, self.run.analysis) as temporary,
            ThreadPoolExecutor(1) as pool,
        ):
            # Polars releases the GIL, so the tables are written while the figures are drawn.
            table_task = pool.submit(self._write_tables, temporary)
            write_json(self.run.to_json(), temporary / "run.json")
            self._write_extras(temporary)
            if report:
                Renderer.build_report(self).write(temporary, self.run)
            table_task.result()
        return Path(folder, "report.html") if report else Path(folder)

    def _write_tables(self, directory: Path) -> None:
        for name, table in self.tables.items():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            write_table(table, directory / f"{name}.tsv")

    def _write_extras(self, directory: Path) -> None:
        """Write what is not a table, such as a model."""

    def __repr__(self) -> str:
        lines = [*self.summary(), f"Tables: {', '.join(self.tables)}"]
        return "\n  ".join([type(self).__name__, *lines])

    def _repr_html_(self) -> str:
        from html import escape

        first = next(iter(self.tables.values()), pd.DataFrame())
        return f"<pre>{escape(repr(self))}</pre>{first.head(10).to_html(max_cols=15)}"


UNSAVED = {"saved": False}

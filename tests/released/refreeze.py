"""Refreeze columns of one table after a deliberate change, which needs a changelog entry.

    cd tests && python -m released.refreeze probes genes.tsv p q

Without column names the whole table is replaced: for a change in its set of rows.
"""

import argparse
import tempfile
from pathlib import Path

from released.cases import COMMANDS, ROOT, align_rows, read_table, run_command


def refreeze_table(case, filename, column_names):
    with tempfile.TemporaryDirectory() as directory:
        run_command(COMMANDS[case], Path(directory, "results"))
        table = read_table(Path(directory, "results", filename.removesuffix(".gz")))
    path = ROOT / "tables" / case / filename
    if column_names:
        frozen = read_table(path)
        table = frozen.assign(**align_rows(table, frozen)[column_names])
    table.to_csv(path, sep="\t", index=False, lineterminator="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=COMMANDS)
    parser.add_argument("filename")
    parser.add_argument("column_names", nargs="*")
    refreeze_table(**vars(parser.parse_args()))

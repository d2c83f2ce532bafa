"""Simulate the false positives, coverage and power of the default methods.

`python -m benchmarks.coverage [PART ...]` runs the named modules of `benchmarks.simulation`, or all of them. Any other
words select the tables whose title contains them. The simulation is seeded, prints the tables of docs/methods.md, and
exits with status 1 if a figure breaks its table's limit.
"""

import pkgutil
import sys
from importlib import import_module

from benchmarks import simulation

PARTS = [module.name for module in pkgutil.iter_modules(simulation.__path__)]


def tables(parts=PARTS):
    return [table for part in parts for table in import_module(f"{simulation.__name__}.{part}").tables()]


def report(table):
    """Print a table in Markdown. Returns how many of its figures break its limits; those are marked."""
    broken, digits = 0, 1 if table.at_most < 1 else 0
    print(f"\n| {table.title} | {' | '.join(map(str, table.sizes))} |\n|---|{'--:|' * len(table.sizes)}")
    for design in table.designs:
        cells = []
        for size in table.sizes:
            share = table.share(design, size, table.studies)
            breaks = table.is_held(design, size) and not table.at_least <= share <= table.at_most
            cells.append(f"{100 * share:.{digits}f}{' BREAKS THE LIMIT' * breaks}")
            broken += breaks
        print(f"| {design} | {' | '.join(cells)} |", flush=True)
    return broken


def main(words):
    if words and set(words) <= set(PARTS):
        chosen = tables(words)
    else:
        chosen = [table for table in tables() if " ".join(words) in table.title]
    if not chosen:
        return f"No part or table matches {' '.join(words)!r}. The parts are: {', '.join(PARTS)}."
    return int(sum(map(report, chosen)) > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

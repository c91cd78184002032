"""The Markdown tables of docs/benchmarks.md. A table's header finds its place there."""

import re
from pathlib import Path

PAGE = Path(__file__).resolve().parent.parent / "docs" / "benchmarks.md"


def table_row(*cells):
    return f"| {' | '.join(map(str, cells))} |"


def header(*columns):
    return f"{table_row(*columns)}\n{table_row(*['---'] * len(columns))}"


def verdict(is_met):
    return "yes" if is_met else "**no**"


def write_table(head, rows):
    page, found = re.subn(
        re.escape(head) + r"(\n\|.*)*", lambda _: "\n".join([head, *rows]), PAGE.read_text()
    )
    if found != 1:
        raise SystemExit(f"{PAGE} has {found} tables that start with {head}")
    PAGE.write_text(page)

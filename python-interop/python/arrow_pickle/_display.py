"""Plans and reports as HTML, for notebooks. Names come from files, so all text is escaped."""

import html
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._options import Report

_MOST_ROWS = 200
_LONGEST_TEXT = 300
# Jupyter's tables are set flush right, and its MathJax would take `$..$` in a name for a formula.
_CELL = "text-align: left; white-space: pre-wrap; font-family: monospace"
_NO_MATH = "tex2jax_ignore mathjax_ignore"


def _escaped(text: str) -> str:
    short = text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}…"
    return html.escape("".join(c if c.isprintable() else ascii(c)[1:-1] for c in short))


def _row(tag: str, cells: Iterable[str]) -> str:
    return f"""<tr>{"".join(f'<{tag} style="{_CELL}">{_escaped(c)}</{tag}>' for c in cells)}</tr>"""


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    body = [_row("td", cells) for cells in rows[:_MOST_ROWS]]
    if len(rows) > _MOST_ROWS:
        body.append(_row("td", [f"and {len(rows) - _MOST_ROWS:,} more"]))
    return f"<table><thead>{_row('th', header)}</thead><tbody>{''.join(body)}</tbody></table>"


def _block(title: str, *parts: str) -> str:
    return f'<div class="{_NO_MATH}"><p><strong>{title}</strong></p>{"".join(parts)}</div>'


def plan_html(lines: list[tuple[str, str]]) -> str:
    """`lines` has the name of each field, after the branches that lead to it, and its type."""
    if not lines:
        return _block("Plan without object columns")
    return _block("Plan", _table(["field", "unpacks to"], lines))


def report_html(report: "Report") -> str:
    rows = f"Unpacked {report.rows:,} row{'' if report.rows == 1 else 's'}"
    if not report.losses:
        return _block(f"{rows}; nothing was lost")
    losses = [(path, what, f"{values:,}") for path, what, values in report.losses]
    return _block(rows, _table(["path", "lost", "values"], losses))

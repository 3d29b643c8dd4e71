"""The Python examples of the documentation, as scripts."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def script_of(page: str) -> str:
    """All the `python` blocks of a page, in order."""
    text = (ROOT / page).read_text("utf-8")
    return "\n".join(re.findall(r"^```python\n(.*?)^```$", text, re.MULTILINE | re.DOTALL))

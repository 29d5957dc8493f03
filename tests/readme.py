"""The README's code blocks, so that tests can run them as printed."""

import re
from pathlib import Path

ROOT = Path(__file__).parent.parent


def blocks():
    """Each block's language and text."""
    return re.findall(r"^```(\w+)\n(.*?)^```", (ROOT / "README.md").read_text(), re.MULTILINE | re.DOTALL)

"""Text files with one item on each line."""

import json
import os
import re
from pathlib import Path

from controversy.errors import InputError


def read_lines(path: str | os.PathLike[str]) -> list[str]:
    """Read sentences or labels from UTF-8, UTF-16 or UTF-32, one on each line.

    Space around a line is dropped. A blank line is refused, but at the end, since it would shift
    every later row.
    """
    content = Path(path).read_bytes()
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text ({error.reason}). Save it as UTF-8.") from None
    lines = [line.strip() for line in re.split("\r\n|\r|\n", text.rstrip())]
    if "" in lines:
        raise InputError(
            f"Line {lines.index('') + 1} of {path} is blank. Give one item on each line."
        )
    return lines

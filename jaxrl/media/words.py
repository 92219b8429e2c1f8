"""Names, lists and counts as they appear in a sentence."""

import zlib
from typing import Any


def printable(text: str) -> str:
    """One line of text that cannot steer a terminal or break a row."""
    line = " ".join(text.split())
    return line if line.isprintable() else "".join(c if c.isprintable() else "?" for c in line)


def clean_name(text: str) -> str:
    """A printable name of bounded length. Long names stay distinct."""
    name = printable(text)
    if len(name) <= 120:
        return name
    return f"{name[:50]}...{zlib.crc32(name.encode()):08x}...{name[-50:]}"


def listing(names: Any, limit: int = 6) -> str:
    """`a, b, c and 4 more`"""
    names = list(map(str, names))
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more


def counted(count: int, noun: str) -> str:
    """`1 run` or `2 runs`"""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"

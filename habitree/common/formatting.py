"""Formatting of numbers, nouns, durations and tables for display."""

from collections.abc import Sequence


def format_count(number: int, noun: str) -> str:
    """Return `number` followed by `noun`, pluralised unless `number` is 1."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def add_article(noun: str) -> str:
    """Return `noun` with its indefinite article. The mass noun `data` has none."""
    return noun if noun == "data" else f"{'an' if noun[:1] in 'aeiou' else 'a'} {noun}"


def make_printable(line: str) -> str:
    """Return `line` with line breaks and other control characters replaced by spaces."""
    return "".join(character if character.isprintable() else " " for character in line)


def format_duration(seconds: float) -> str:
    """Return `seconds` in the most suitable unit: h, min, s or ms."""
    for unit, unit_seconds, min_count in (("h", 3600, 2), ("min", 60, 2), ("s", 1, 1)):
        if seconds >= unit_seconds * min_count:
            return f"{seconds / unit_seconds:,.1f} {unit}"
    return f"{seconds * 1000:.3g} ms"


def format_columns(rows: Sequence[Sequence[str]], left_aligned_count: int = 1) -> list[str]:
    """Return `rows` as indented lines, with the first `left_aligned_count` columns left-aligned and the rest right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    specs = [f"{'<' if index < left_aligned_count else '>'}{width}" for index, width in enumerate(widths)]
    return [f"  {'  '.join(map(format, row, specs))}".rstrip() for row in rows]

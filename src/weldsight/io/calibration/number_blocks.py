"""Parser for labeled blocks of numbers in free-form text, such as `print` or `savetxt` output."""

import re
from collections.abc import Iterator

_NUMBER = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|(?:nan|inf)\b)"
_TOKEN = re.compile(rf"(?P<number>{_NUMBER})|(?P<word>[^\W\d][\w.]*)", re.IGNORECASE)
_NUMPY_SYNTAX = re.compile(r"\b(?:np\.|numpy\.)?array\(|\bdtype=[\w.]+")
_ACCOUNTING_NEGATIVE = re.compile(r"(?<!\w)\(\d+\.\d+\)|\d[.,]\d+-(?![-\d.])")
_DECIMAL_COMMA_ROW = re.compile(r"(?:^|[\s;])[-+]?\d+,\d+(?:[eE][-+]?\d+)?(?=[\s;]|$)")


def parse_number_blocks(text: str) -> Iterator[tuple[str, list[list[float]]]]:
    """Yield (label, rows) for each block of numbers. An unlabeled block is named `line N`.

    A block ends at a word, at an empty line or where the row length changes outside brackets.
    """
    label, bracket_depth = "", 0
    rows: list[list[float]] = []
    text = _NUMPY_SYNTAX.sub("", text).replace("\N{MINUS SIGN}", "-")
    for line_number, line in enumerate(text.splitlines(), start=1):
        if negative := _ACCOUNTING_NEGATIVE.search(line):
            raise ValueError(f"line {line_number}: write {negative[0]} with a leading minus sign")
        for words, numbers in _split_line(line):
            is_new_shape = rows and bracket_depth <= 0 and len(numbers) != len(rows[-1])
            if rows and (words or is_new_shape):
                yield label, rows
                label, rows = "", []
            label = words or label or (f"line {line_number}" if numbers else "")
            if numbers:
                rows.append(numbers)
        bracket_depth += line.count("[") - line.count("]")
    if rows:
        yield label, rows


def _split_line(line: str) -> list[tuple[str, list[float]]]:
    """Return each run of words with the numbers that follow it."""
    if "." not in line and "[" not in line and _DECIMAL_COMMA_ROW.search(line):
        line = re.sub(r"(?<=\d),(?=\d)", ".", line)
    runs: list[tuple[list[str], list[float]]] = [([], [])]
    for token in _TOKEN.finditer(line):
        words, numbers = runs[-1]
        if token["number"]:
            numbers.append(float(token["number"]))
        elif numbers:
            runs.append(([token["word"]], []))
        else:
            words.append(token["word"])
    return [(" ".join(words), numbers) for words, numbers in runs]

"""Line numbers of the items in a JSON array, which JSON parsers do not report."""

import json
import re
from itertools import islice

_ITEM_SEPARATOR = re.compile(r"[\s,]*")
_MAX_KEY_OCCURRENCES = 4  # Bounds the time if many nested objects have the same key.


def find_item_lines(text: str, key: str, item_count: int) -> list[int]:
    """Return the line, from 1, on which each item of the array under `key` starts.

    `text` must be valid JSON. If no such array has `item_count` items, all lines are 1.
    """
    decoder = json.JSONDecoder(parse_int=str, parse_float=str)
    for array_start in islice(re.finditer(rf'"{key}"\s*:\s*\[\s*', text), _MAX_KEY_OCCURRENCES):
        line_numbers, line_number = [], 1
        previous_offset, offset = 0, array_start.end()
        while text[offset] != "]":
            line_number += text.count("\n", previous_offset, offset)
            line_numbers.append(line_number)
            _, item_end = decoder.raw_decode(text, offset)
            separator = _ITEM_SEPARATOR.match(text, item_end)
            previous_offset, offset = offset, separator.end() if separator else item_end
        if len(line_numbers) == item_count:  # Otherwise it is a nested array with the same key.
            return line_numbers
    return [1] * item_count

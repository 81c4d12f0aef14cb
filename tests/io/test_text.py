"""Formatting of lists in messages."""

import pytest

from weldsight.io.text import format_truncated_list


@pytest.mark.parametrize(
    ("items", "expected"),
    [([], ""), (["a", "b"], "a, b"), (["a", "b", "c", "d", "e"], "a, b and 3 more")],
)
def test_items_past_max_count_are_counted(items, expected):
    assert format_truncated_list(items, max_count=2) == expected

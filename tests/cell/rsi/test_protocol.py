"""Parsing of the controller's RSI datagrams."""

from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from weldsight.cell.rsi.protocol import RsiRequest, parse_request

VALID_DATAGRAM = (
    b'<Rob Type="KUKA"><RIst X="812.4001" Y="-35.0" Z="410.2" A="90.0" B="0.0" C="180.0"/>'
    b'<RSol X="812.0000" Y="-35.0" Z="410.0" A="90.0" B="0.0" C="180.0"/>'
    b'<Delay D="3"/><IPOC>5021744</IPOC></Rob>'
)


@given(st.lists(st.floats(-1e5, 1e5), min_size=12, max_size=12), st.integers(0, 2**64), st.data())
def test_parser_accepts_any_element_order_and_whitespace(numbers, ipoc, data):
    numbers = np.round(numbers, 4)
    whitespace = data.draw(st.sampled_from(["", " ", "\r\n\t"]))
    actual_pose, programmed_pose = (
        " ".join(f'{axis}="{value:.4f}"' for axis, value in zip("XYZABC", pose, strict=True))
        for pose in numbers.reshape(2, 6)
    )
    elements = [
        f"<RIst {actual_pose}{whitespace}/>",
        f"<RSol {programmed_pose}{whitespace}/>",
        '<Delay D="7" />',
        f"<IPOC>{ipoc}</IPOC>",
        '<Tech C11="0.0" C110="1.5"/>',
        "<DiL>2</DiL>",
    ]
    elements = data.draw(st.permutations(elements))
    datagram = whitespace.join(['<Rob TYPE="KUKA">', *elements, "</Rob>", ""]).encode()
    assert parse_request(datagram) == RsiRequest(
        actual_pose=tuple(numbers[:6]),
        programmed_mm=tuple(numbers[6:9]),
        late_count=7,
        ipoc=b"%d" % ipoc,
        is_precise=True,
    )


def test_parser_agrees_with_xml_parser_on_corrupted_datagrams():
    rng, accepted_count = np.random.default_rng(0), 0
    for _ in range(5000):
        start = rng.integers(len(VALID_DATAGRAM))
        patch = bytes(rng.choice(list(b'<>/"=& .-019Xe\0\x0b\xff'), rng.integers(3)).tolist())
        corrupted = VALID_DATAGRAM[:start] + patch + VALID_DATAGRAM[start + rng.integers(3) :]
        if request := parse_request(corrupted):
            accepted_count += 1
            root = ElementTree.fromstring(corrupted.rstrip(b"\0 "))
            expected_pose = tuple(float(root.find("RIst").get(axis)) for axis in "XYZABC")
            assert request.actual_pose == expected_pose
            assert request.ipoc.decode() == root.findtext("IPOC")
    assert 500 < accepted_count < 2500


@pytest.mark.parametrize(
    ("original", "replacement"),
    [
        pytest.param(b"812.4001", b"nan", id="NaN"),
        pytest.param(b"812.4001", b"1e999", id="exponent"),
        pytest.param(b"812.4001", b"9" * 400, id="400 digits"),
        pytest.param(b"812.4001", b"812,4", id="decimal comma"),
        pytest.param(b"<RSol", b"<Other", id="no RSol"),
        pytest.param(b'<Delay D="3"/>', b"", id="no Delay"),
        pytest.param(b"5021744", b"-4", id="negative IPOC"),
        pytest.param(b"<Rob", b'<!DOCTYPE Rob [<!ENTITY a "b">]><Rob', id="DOCTYPE"),
        pytest.param(b"</Rob>", b"</Rob><Rob>", id="second root"),
        pytest.param(b"</Rob>", b'<A b="" />' * 380 + b"<", id="backtracking"),
        pytest.param(b"</Rob>", b" " * 4000 + b"</Rob>", id="oversized"),
    ],
)
def test_parser_rejects_malformed_datagram(original, replacement):
    assert parse_request(VALID_DATAGRAM)
    assert parse_request(VALID_DATAGRAM.replace(original, replacement)) is None

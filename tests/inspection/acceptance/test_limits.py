"""The shipped limits, custom limits files and the validation of criteria."""

import math
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from inspection_factories import make_finding, make_survey

from weldsight.errors import WeldsightError
from weldsight.inspection.acceptance.criteria import Criteria
from weldsight.inspection.acceptance.limits import ISO_5817, Limits
from weldsight.inspection.acceptance.weld_evaluation import judge

ISO_LIMITS = Limits.load()
CUSTOM_TOML = """format_version = 1
standard = "Works standard 7"
edition = 2026
materials = ["aluminium"]

[imperfections.spatter]
size = "diameter"
limits = [
  { level = "X", up_to_mm = 4, max_mm = 1.5 },
  { level = "X", over_mm = 4, base_mm = 1, factor = 0.25, of = "t" },
]
[imperfections.arc_strike]
limits = [{ level = ["X"], permitted = true }]
"""


def load_limits(directory, text):
    (directory / "custom.toml").write_bytes(text.encode())
    return Limits.load(directory / "custom.toml")


# From the standard's table, for a bead 12 mm wide and a throat of 4 mm. 0 means not permitted.
@pytest.mark.parametrize(
    ("label", "joint", "thickness_mm", "expected_mm", "short_levels"),
    [
        ("crack", "butt", 0.5, (0, 0, 0), ""),
        ("lack_of_fusion", "fillet", 40, (0, 0, 0), ""),
        ("pore", "butt", 3, (0, 0, 0.9), ""),
        ("pore", "butt", 6, (0, 1.2, 1.8), ""),
        ("pore", "butt", 20, (0, 2, 3), ""),
        ("pore", "fillet", 3, (0, 0, 1.2), ""),
        ("pore", "fillet", 6, (0, 0.8, 1.2), ""),
        ("undercut", "butt", 3, (0, 0.3, 0.6), "CD"),
        ("undercut", "fillet", 4, (0.2, 0.4, 0.8), ""),
        ("undercut", "butt", 20, (0.5, 0.5, 1), ""),
        ("excess_metal", "butt", 6, (2.2, 2.8, 4), ""),
        ("convexity", "fillet", 6, (2.2, 2.8, 4), ""),
        ("underfill", "butt", 2, (0, 0.2, 0.5), "CD"),
        ("underfill", "butt", 6, (0.3, 0.6, 1.5), "BCD"),
        ("underfill", "butt", 20, (0.5, 1, 2), "BCD"),
        ("misalignment", "butt", 2, (0.4, 0.5, 0.7), ""),
        ("misalignment", "butt", 10, (1, 1.5, 2.5), ""),
        ("misalignment", "butt", 40, (3, 4, 5), ""),
    ],
)
def test_shipped_limits_match_standard(label, joint, thickness_mm, expected_mm, short_levels):
    for level, limit_mm in zip("BCD", expected_mm, strict=True):
        throat_mm = 4 if joint == "fillet" else None
        criteria = Criteria(
            thickness_mm, level, joint=joint, throat_mm=throat_mm, limits=ISO_LIMITS
        )
        rule = criteria.find_rule(label)
        assert rule.compute_limit_mm(criteria.get_dimension_mm(rule.of) or 12) == pytest.approx(
            limit_mm
        )
        assert (rule.permitted, rule.short) == (limit_mm > 0, level in short_levels)


@pytest.mark.parametrize(
    ("thickness_mm", "expected_mm"), [(1, [0.5] * 3), (5, [2, 2.5, 2.5]), (40, [2, 3, 4])]
)
def test_pipe_misalignment_limits(thickness_mm, expected_mm):
    rules = [Criteria(thickness_mm, level, pipe=True).find_rule("misalignment") for level in "BCD"]
    assert [rule.compute_limit_mm(thickness_mm) for rule in rules] == expected_mm


def test_rule_without_pipe_key_applies_to_pipes(tmp_path):
    criteria = Criteria(4, "X", "aluminium", limits=load_limits(tmp_path, CUSTOM_TOML), pipe=True)
    assert criteria.find_rule("spatter").max_mm == 1.5


def test_limit_for_wide_bead_is_capped():
    for label, joint, expected_mm in (
        ("excess_metal", "butt", [5, 7, 10]),
        ("convexity", "fillet", [3, 4, 5]),
    ):
        rules = [Criteria(6, level, joint=joint).find_rule(label) for level in "BCD"]
        assert [rule.compute_limit_mm(99) for rule in rules] == expected_mm


@pytest.mark.parametrize(
    "text",
    [
        CUSTOM_TOML,
        "\ufeff" + CUSTOM_TOML.replace("\n", "\r\n"),
        CUSTOM_TOML.upper().replace("TRUE", "true"),
        CUSTOM_TOML.lower(),
    ],
)
def test_custom_limits_ignore_case_and_encoding(tmp_path, text):
    findings = [
        make_finding("spatter", 1.2),
        make_finding("Spatter", 2),
        make_finding("Arc strike"),
        make_finding("crack"),
    ]
    for thickness_mm, expected in (4, "reject"), (8, "accept"):
        criteria = Criteria(thickness_mm, "x", "AlMg3", limits=load_limits(tmp_path, text))
        verdicts = [
            finding.verdict for finding in judge(criteria, make_survey(*findings), None).findings
        ]
        assert verdicts == ["accept", expected, "accept", "not assessed"]


@pytest.mark.parametrize(
    ("old", "new", "expected_message"),
    [
        ("version = 1", "version = 2", "format 2 is newer"),
        ("format_version = 1", "", "format_version: missing"),
        ("max_mm", "maximum", "spatter.limits row 1.maximum: unknown key"),
        ("over_mm = 4", "over_mm = 3.9", "spatter: rows 1 and 2 overlap"),
        ("over_mm = 4", "over_mm = 4, up_to_mm = 2", "row 2: over_mm must be less"),
        ("0.25", "-0.25", "row 2.factor: Input should be greater"),
        ("0.25", "nan", "row 2.factor"),
        ("0.25", "true", "row 2.factor"),
        ("0.25", '"0.1 + 0.15"', "row 2.factor: Input should be a valid number"),
        ("0.25", "0,25", "line 10"),
        ('"t"', '"t * 2"', "row 2.of"),
        (', of = "t"', "", "`factor` and `of`"),
        ('size = "diameter"', "", "requires `size`"),
        (", max_mm = 1.5", "", "row 1: set `permitted`"),
        ("max_mm = 1.5", "max_mm = 1.5, permitted = false", "row 1: permitted = false cannot"),
        ("arc_strike", "SPATTER", "SPATTER is given twice"),
        ("imperfections.spatter", "imperfections.undercut", 'requires size = "height"'),
        ('level = "X"', "lvl = 1", "row 1.level: missing; .*row 2.lvl: unknown key"),
    ],
)
def test_invalid_limits_error_names_key(tmp_path, old, new, expected_message):
    with pytest.raises(
        WeldsightError, match=rf"custom\.toml: .*{expected_message.replace('`', '.')}"
    ):
        load_limits(tmp_path, CUSTOM_TOML.replace(old, new))


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.data())
def test_arbitrary_value_loads_or_raises_weldsight_error(tmp_path_factory, data):
    start, end = data.draw(
        st.sampled_from([match.span(1) for match in re.finditer(r"= ([^,\n} ]+)", CUSTOM_TOML)])
    )
    value = data.draw(st.sampled_from(["[]", "{}", '""', "inf", "[[1]]", "2026-01-01", "9" * 400]))
    try:
        limits = load_limits(
            tmp_path_factory.getbasetemp(), CUSTOM_TOML[:start] + value + CUSTOM_TOML[end:]
        )
    except WeldsightError:
        return
    assert limits.imperfections["spatter"].limits[1].compute_limit_mm(8) == 3


@pytest.mark.parametrize(
    "material", ["aluminium", " ALUMINUM ", "Al", "alu", "AlMg3", "AlSi5", "EN AW-5083", "6061-T6"]
)
def test_aluminum_is_rejected(material):
    with pytest.raises(WeldsightError, match="ISO 10042"):
        Criteria(4, "B", material)


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ({"material": "copper"}, "do not cover material 'copper'"),
        ({"material": "alloy 625"}, "do not cover"),
        ({"thickness_mm": 0.4}, "must be at least 0.5 mm"),
        ({"thickness_mm": math.nan}, "plate thickness"),
        ({"thickness_mm": 8000}, "plate thickness must be from 0.05 to 300 mm, got 8000"),
        ({"weld_thickness_mm": 0.004}, "weld thickness must be"),
        ({"joint": "fillet", "throat_mm": 40}, "throat must be from 0.05 to 17 mm"),
        ({"weld_length_mm": -1}, "weld length must be"),
        ({"level": "A"}, "B, C, D"),
        ({"joint": "lap"}, "butt or fillet"),
        ({"throat_mm": 3}, "change the joint"),
        ({"joint": "fillet", "weld_thickness_mm": 3}, "change the joint"),
        ({"joint": "fillet", "throat_mm": 0}, "throat must be"),
        ({"weld_thickness_mm": 7}, "must not exceed the plate"),
    ],
)
def test_invalid_criteria_raise(arguments, expected_message):
    with pytest.raises(WeldsightError, match=expected_message):
        Criteria(**{"thickness_mm": 6, "level": "C"} | arguments)


def test_limits_cover_only_listed_materials(tmp_path):
    assert (
        Criteria(0.5, " b", "Stainless-Steel", "Fillet", limits=Limits.load(ISO_5817)).level == "B"
    )
    with pytest.raises(WeldsightError, match="do not cover material 'steel'"):
        Criteria(4, "X", limits=load_limits(tmp_path, CUSTOM_TOML))

"""Parsing of pose tables: delimiters, headers, units and error messages."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from weldsight import WeldsightError
from weldsight.io.poses.reader import read_poses

EXPECTED_ROWS = [[1200.5, -35.25, 410, 30, 20, 10], [800, 0.5, -2, -170.5, 0, 180]]
HEADERLESS_CSV = "1200.5,-35.25,410,30,20,10\n800,0.5,-2,-170.5,0,180\n"
ROW_1, ROW_2 = HEADERLESS_CSV.splitlines()
CSV = "x,y,z,a,b,c\n" + HEADERLESS_CSV
DECIMAL_COMMA_CSV = CSV.replace(",", ";").replace(".", ",")


@pytest.fixture(scope="module")
def parse_poses(tmp_path_factory):
    path = tmp_path_factory.mktemp("poses") / "poses.csv"

    def parse_poses(text, pose_format="kuka", **options):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_poses(path, pose_format, **options)

    return parse_poses


TABLE_VARIANTS = {
    "plain": HEADERLESS_CSV,
    "header": CSV,
    "excel": "\ufeffsep=;\r\n" + DECIMAL_COMMA_CSV.upper().replace("\n", "\r\n") + ";;;;;\r\n",
    "tabs": CSV.replace(",", "\t"),
    "spaces": HEADERLESS_CSV.replace(",", "   "),
    "spaces and decimal commas": DECIMAL_COMMA_CSV.replace(";", " "),
    "comma and space": CSV.replace(",", ", "),
    "quoted decimal commas": "".join(
        '"' + line.replace(";", '","') + '"\n' for line in DECIMAL_COMMA_CSV.split()
    ),
    "title and empty rows": f"Cell 4, 2026-03-01,,,,\n\n{CSV}".replace("0\n", "0\n,,,,,\n\n"),
    "comments": f"# X Y Z A B C\n# {ROW_1}\n{HEADERLESS_CSV}",
    "index": f"1,{ROW_1}\n2,{ROW_2}\n",
    "pandas": f",x,y,z,a,b,c\n0,{ROW_1}\n1,{ROW_2}\n",
    "R": f'"x","y","z","a","b","c"\n"1",{ROW_1}\n"2",{ROW_2}\n',
    "time and a note": f"time,note,x,y,z,a,b,c\n0.5,,{ROW_1}\n0.7,too dark,{ROW_2}\n",
    "a note on one row": f"{ROW_1}\n{ROW_2},again\n",
    "columns in another order": "c,b,a,x,y,z\n10,20,30,1200.5,-35.25,410\n180,0,-170.5,800,.5,-2",
    "units": "X [mm],Y [mm],Z [mm],A (deg),B (deg),C (°)\n" + HEADERLESS_CSV,
    "meters": "x_m y_m z_m a b c\n1.2005 -0.03525 0.41 30 20 10\n0.8 5e-4 -0.002 -170.5 0 180",
    "thousands": DECIMAL_COMMA_CSV.replace("1200", "1.200"),
    "spaced thousands": DECIMAL_COMMA_CSV.replace("1200", "1\N{NO-BREAK SPACE}200"),
    "CR line endings": CSV.replace("\n", "\r"),
    "a totals row": f"name,x,y,z,a,b,c\np1,{ROW_1}\np2,{ROW_2}\n"
    "Total,2000.5,-34.75,408,-140.5,20,190",
    "a row of units": "c,b,a,x,y,z\ndeg,deg,deg,[m],[m],[m]\n"
    "10,20,30,1.2005,-0.03525,.41\n180,0,-170.5,.8,.0005,-.002",
    "a comment below the header": "a,b,c,x,y,z\n# taken in mm and in deg\n"
    "30,20,10,1200.5,-35.25,410\n-170.5,0,180,800,.5,-2",
    "spaces around units": "X [mm] Y [mm] Z [mm] A [deg] B [deg] C [deg]\n" + HEADERLESS_CSV,
    "units spelled out": "X (Millimetres),Y,Z,A (degrees),B,C\n" + HEADERLESS_CSV,
    "a repeated header": f"x,y,z,a,b,c\n{ROW_1}\nX,Y,Z,A,B,C\n{ROW_2}",
    "Unicode minus": HEADERLESS_CSV.replace("-", "\N{MINUS SIGN}"),
    "KRL": "DECL E6POS XP1={X 1200.5,Y -35.25,Z 410.0,A 30.0,B 20.0,C 10.0,S 6,T 27}\n"
    "DECL E6POS XP2={X 800,Y .5,Z -2,A -170.5,B 0,C 180,S 6,T 27}",
    "tuples": f"({ROW_1})\n({ROW_2})",
    "lists": f"[{ROW_1}],\n[{ROW_2}]",
}


@pytest.mark.parametrize("variant", TABLE_VARIANTS)
def test_every_table_variant_gives_the_same_poses(parse_poses, variant):
    assert parse_poses(TABLE_VARIANTS[variant]).rows == pytest.approx(np.array(EXPECTED_ROWS))


@pytest.mark.parametrize(
    ("pose_format", "text"),
    [
        ("abb", "500,20,-3,0.951549,0.038135,0.189308,0.239298"),
        ("abb", "tx ty tz qx qy qz qw\n500 20 -3 0.038135 0.189308 0.239298 0.951549"),
        (
            "abb",
            "CONST robtarget p10:=[[500,20,-3],[0.951549,0.038135,0.189308,0.239298],"
            "[0,-1,0,0],[9E+09,9E+09,9E+09,9E+09,9E+09,9E+09]];",
        ),
        (
            "fanuc",
            "X = 500.000 mm, Y = 20.000 mm, Z = -3.000 mm, W = 10 deg, P = 20 deg, R = 30 deg",
        ),
        ("fanuc", "x,y,z,rz,ry,rx\n500,20,-3,30,20,10"),
        ("yaskawa", "x,y,z,rx [rad],ry [rad],rz [rad]\n500,20,-3,0.174533,0.349066,0.523599"),
        ("ur", "500,20,-3,0.077525,0.384852,0.486479"),
        ("ur", "p[0.5, 0.02, -0.003, 0.077525, 0.384852, 0.486479]"),
    ],
)
def test_every_pose_format_gives_the_same_pose(parse_poses, pose_format, text):
    expected = parse_poses("500,20,-3,30,20,10").base_from_tool
    assert parse_poses(text, pose_format).base_from_tool == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("pose_format", "text", "message"),
    [
        ("kuka", "", "no poses"),
        ("kuka", CSV.replace("-35.25", "(35.25)"), "line 2: '.35.25.'"),
        ("kuka", (HEADERLESS_CSV * 2).replace("1200.5", "#REF!", 1), "line 1: '#REF!'"),
        ("kuka", CSV.encode("utf-16"), "Save it again as UTF-8"),
        ("kuka", CSV.replace(",0.5,", ",,"), "line 3: an empty cell"),
        ("kuka", CSV.replace("0.5,-2", "nan,-2"), "line 3: 'nan'"),
        ("kuka", CSV.replace("800", "1e999"), "line 3: '1e999'"),
        ("kuka", f"{ROW_1}\n{ROW_2},5", "line 2: 7 values"),
        ("kuka", CSV.replace(".", ","), "line 2: 8 values"),
        ("kuka", CSV.replace("800", '"1,800"'), "line 3: 1,800 has a different decimal separator"),
        ("kuka", "1.200;-35;410;30;20;10", "line 1: the separator in 1.200 may mean thousands"),
        ("kuka", '800,"1,200",410,30,20,10', "line 1: the separator in 1,200 may mean thousands"),
        ("kuka", "x [mm],y [m],z,a,b,c\n" + HEADERLESS_CSV, "units mm, m "),
        ("kuka", "x [µm],y,z,a,b,c\n" + HEADERLESS_CSV, "units µm "),
        ("kuka", "x,y,z,a [deg],b [rad],c\n" + HEADERLESS_CSV, "units deg, rad "),
        ("kuka", "r1,r2,r3,x,y,z\n" + HEADERLESS_CSV, "does not put x, y, z first"),
        ("kuka", f"{CSV}x,y,z,c,b,a\n{ROW_1}", "line 4: a second header"),
        ("kuka", "\n" * 1_000_001, "1,000,000 lines"),
        ("kuka", "0.5,0.1,0.3,10,20,30", "suggests meters"),
        ("kuka", "500.5,20,-3,1,0,0,0", "fits --pose-format abb"),
        ("kuka", "x,y,z,rx,ry,rz\n" + HEADERLESS_CSV, "Use --pose-format yaskawa"),
        ("fanuc", CSV, "Use --pose-format kuka"),
        ("abb", HEADERLESS_CSV, "fits --pose-format kuka"),
        ("abb", f"1,{ROW_1}", "line 1: q1 to q4 must have norm 1"),
        ("ur", HEADERLESS_CSV, "Degrees fit"),
        ("kuka", "1," * 9000, "line 1: 18,000 characters, over the limit"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_invalid_or_ambiguous_table_is_rejected_with_the_cause(
    parse_poses, pose_format, text, message
):
    with pytest.raises(WeldsightError, match=rf"poses\.csv.*{message}"):
        parse_poses(text, pose_format)


@pytest.mark.parametrize(
    "text", ["12.125,-35,410,30.5,20,10", "12.125,1035,410,30,20,10", "12.125,35.000,41.000,3,2,1"]
)
def test_separator_before_three_digits_is_decimal_when_unambiguous(parse_poses, text):
    assert parse_poses(text).rows[0, 0] == 12.125


def test_unit_argument_selects_meters_but_does_not_override_the_header(parse_poses):
    assert parse_poses("0.5,0.1,0.3,10,20,30", unit="m").rows[0, :3].tolist() == [500, 100, 300]
    with pytest.raises(WeldsightError, match="header says mm"):
        parse_poses(TABLE_VARIANTS["units"], unit="m")


def test_other_angle_names_are_read_in_order_if_the_caller_validates(parse_poses):
    assert parse_poses(CSV, "fanuc", caller_validates=True).rows.tolist() == EXPECTED_ROWS


def test_named_rows_are_reordered_by_frame_name(parse_poses):
    poses = parse_poses(f"good,C:\\frames\\B10.PNG,{ROW_1}\ngood,b2.png,{ROW_2}")
    assert poses.reorder_for_frames(["b2.png", "b10.png"]).rows.tolist() == EXPECTED_ROWS[::-1]
    with pytest.raises(WeldsightError, match=r"but not b3\.png"):
        poses.reorder_for_frames(["b2.png", "b3.png"])
    with pytest.raises(WeldsightError, match="2 poses, but there are 1 images"):
        poses.reorder_for_frames(["b2.png"])


@given(
    rows=st.lists(
        st.tuples(st.floats(10, 3000), *[st.floats(-180, 180)] * 5), min_size=1, max_size=4
    ),
    separators=st.sampled_from([",.", ";.", ";,", "\t.", "\t,", " .", " ,"]),
    number_format=st.sampled_from(["{:.4f}", "{:+.8e}"]),
)
def test_values_round_trip_with_any_separators(parse_poses, rows, separators, number_format):
    delimiter, decimal_separator = separators
    lines = (
        delimiter.join(number_format.format(value).replace(".", decimal_separator) for value in row)
        for row in rows
    )
    assert parse_poses("\n".join(lines)).rows == pytest.approx(np.array(rows), abs=1e-4)


@given(
    column_order=st.permutations(range(6)),
    separators=st.sampled_from([",.", ";,", "\t.", " ."]),
    unit=st.sampled_from(["mm", "m", "in"]),
    name_format=st.sampled_from(["{} [{}]", "{}_{}", "{}({})", "{}"]),
    extra_line=st.sampled_from(
        ["", "Poses of cell 4", "# all taken by hand with tool zero", ",,,,,,"]
    ),
    extra_line_index=st.integers(0, 4),
)
def test_header_defines_column_order_and_unit(
    parse_poses, column_order, separators, unit, name_format, extra_line, extra_line_index
):
    delimiter, decimal_separator = separators
    mm_per_unit = {"mm": 1, "m": 1000, "in": 25.4}[unit]
    units = [unit] * 3 + ["deg"] * 3
    table = [[name_format.format(*pair) for pair in zip("XYZABC", units, strict=True)]]
    if name_format == "{}":
        table.append(units)
    for row in np.divide(EXPECTED_ROWS, [mm_per_unit] * 3 + [1] * 3):
        table.append([f"{value:.9g}".replace(".", decimal_separator) for value in row])
    lines = [delimiter.join(cells[column] for column in column_order) for cells in table]
    lines.insert(extra_line_index, extra_line)
    assert parse_poses("\n".join(lines)).rows == pytest.approx(np.array(EXPECTED_ROWS))


@given(
    offset=st.integers(0, len(CSV)),
    deleted_count=st.integers(0, 3),
    inserted=st.text('07,.;\t "#[x=e-\n\0²', max_size=4),
)
def test_corrupt_table_gives_finite_poses_or_an_error_that_names_it(
    parse_poses, offset, deleted_count, inserted
):
    text = CSV[:offset] + inserted + CSV[offset + deleted_count :]
    try:
        is_handled = np.isfinite(parse_poses(text).base_from_tool).all()
    except WeldsightError as error:
        is_handled = "poses.csv" in str(error)
    assert is_handled

"""CSV tables as people save them: every row is read, or the line of the problem is named."""

import csv
import io
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gmpitch
from gmpitch.formats import tables


def parse_table(text, **options):
    return tables.read_table(Path("t.csv"), lambda header: "x" in header, "an `x` column", text, **options)


def parse_column(text, **options):
    table = parse_table(text, **options)
    return table.parse_numbers(table.find_column("x")).tolist()


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ('x,note\n1,a\n2,"b\n3,c\n4,d\n', 3),
        ('x,note\n1,a\n2,"\n3,"\n4,d\n', 3),
        ('note,x\na,1\n",2\n",3\nd,4\n', 3),
        ('x,note\n1,"12 inch\n2,b\n3,a 5" disc\n4,d\n', 2),
        ('x,note\n1,a\n2,"\n', 3),
        ('a,b,x\nu,v,1\n",",2\n', 3),
        ('x\n1\n"2\n3\n', 3),
        ('x,note\n1,"a\n' + "2,b\n" * 50_000, 2),
    ],
    ids=range(8),
)
def test_stray_quotation_mark_is_refused_with_its_line(text, line):
    with pytest.raises(gmpitch.Error, match=f"^t.csv, line {line}: .*quotation mark"):
        parse_table(text)


def test_quoted_note_may_span_lines():
    table = parse_table('x,note\n1,"two\nlines"\n2,a 5" disc\n\n3,"a ""b"", c"\n')
    assert table.get_texts(1) == ["two\nlines", 'a 5" disc', 'a "b", c']
    assert [table.get_line_number(row) for row in range(3)] == [2, 4, 6]


@pytest.mark.parametrize(
    "text", ["x\n1,234\n", 'x,y\n"1,234",a\n', "x\ty\n1,234\ta\n", "x;y\n1.234,5;a\n", "x;y\n1.234;0,5\n"]
)
def test_separator_that_may_mark_thousands_is_refused(text):
    with pytest.raises(gmpitch.Error, match=r"line 2, column 'x': .* may or may not mark decimals"):
        parse_column(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x\n1,234\n2,5\n", [1.234, 2.5]),
        ("x;y\n1,234;a\n", [1.234]),
        ("x;y\n1.234;0.5\n", [1.234]),
        ("x,y\n\N{MINUS SIGN}2,a\n N/A ,b\n", [-2, np.nan]),
        ("Title\n\nx,y\r\n1,a\r\n,\r\n\r\nx,y\r\n , \r\n2\r\n,,,\r\n", [1, 2]),
    ],
)
def test_numbers_are_read_as_saved(text, expected):
    np.testing.assert_array_equal(parse_column(text), expected)


def test_blank_line_in_one_column_is_a_missing_cell_only_on_request():
    assert parse_column("x\n1\n\n2\n") == [1, 2]
    np.testing.assert_array_equal(parse_column("x\n1\n\n2\n\n", keep_blank_cells=True), [1, np.nan, 2])


@pytest.mark.parametrize("cell", ["1_000", "abc", "1e", "5 kg"])
def test_invalid_number_is_reported_with_its_line_in_a_later_block(cell):
    with pytest.raises(gmpitch.Error, match=f"line 10003, column 'x': found '{cell}'; expected a number"):
        parse_column("x,y\n\n" + "1,a\n" * 10_000 + f"{cell},b\n")


def test_padding_of_short_rows_is_limited():
    with pytest.raises(gmpitch.Error, match="far fewer cells"):
        parse_table("x" + ",y" * 5000 + "\n" + "1\n" * 5000)


CELLS = st.text("ab1 ,;\"'=+-@\t", min_size=1, max_size=6).map(str.strip).filter(lambda cell: cell[:1] != "'")


@given(st.lists(CELLS, min_size=1, max_size=8))
def test_written_text_is_read_back_unchanged_and_is_never_a_formula(cells):
    text = tables.format_table(["x", "text"], [[1.5, cell] for cell in cells])
    assert parse_table(text).get_texts(1) == cells
    written = [row[1] for row in csv.reader(io.StringIO(text))][1:]
    assert written == tables.escape_formulas(cells)
    assert not any(cell.startswith(("=", "@")) for cell in written)


@pytest.mark.parametrize("irregular_line", ["\n", " ,\n", "x,y\n", '7,"two\nlines"\n', "7\n"])
def test_rows_and_lines_are_right_across_chunks(irregular_line):
    body = "".join(f"{row},\u00e9\n" for row in range(20_000))
    table = parse_table(f"x,y\n{body}{irregular_line}{body}")
    extra_rows = [7] if "7" in irregular_line else []
    assert table.parse_numbers(0).tolist() == [*range(20_000), *extra_rows, *range(20_000)]
    assert table.get_line_number(len(table) - 1) == 40_001 + irregular_line.count("\n")


@pytest.mark.parametrize("header", ["x,y", ",x", "\u00e9, x", "y\tx", "x"])
@pytest.mark.parametrize("position", [0, 1500, 3000])
def test_repeated_header_is_dropped_from_a_long_table(header, position):
    delimiter = "\t" if "\t" in header else ","
    lines = [delimiter.join([str(row)] * len(header.split(delimiter))) for row in range(3000)]
    lines.insert(position, header)
    assert parse_column("\n".join([header, *lines])) == list(range(3000))

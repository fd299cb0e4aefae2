"""Bulk operations on spans of bytes, against Python's own conversions."""

import numpy as np

from gmpitch.formats.byte_spans import factorise_spans, join_spans, parse_plain_decimals


def create_spans(texts):
    data = np.frombuffer("".join(f"{text}\0" for text in texts).encode(), np.uint8)
    ends = np.flatnonzero(data == 0)
    return data, np.append(0, ends[:-1] + 1), ends


def test_decimals_have_the_bits_that_float_gives():
    rng = np.random.default_rng(0)
    values = (rng.normal(size=20_000) * 10.0 ** rng.integers(-3, 12, 20_000)).tolist()
    texts = [form % value for form in ("%r", "%.18e", "%.4f", "%.22f", " %.3E", "%d") for value in values]
    texts += [f"{2**52 + value}.5" for value in range(100)] + ["-0.0", "0", ".5", "5."]  # The first are rounding ties.
    numbers, expected = parse_plain_decimals(*create_spans(texts)), np.array(texts, float)
    is_parsed = ~np.isnan(numbers)
    assert is_parsed.mean() > 0.9
    assert numbers[is_parsed].tobytes() == expected[is_parsed].tobytes()


def test_anything_but_a_plain_decimal_is_left_to_the_caller():
    texts = ["", " ", "-", ".", "1.2.3", "1,5", "1e", "1e+0x", "e+01", "--1", "1-", "1 2", "1_0", "nan", "\u0661"]
    assert np.isnan(parse_plain_decimals(*create_spans(texts * 200))).all()
    assert set(parse_plain_decimals(*create_spans(["1,5"] * 3000), decimal_mark=",")) == {1.5}


def test_equal_spans_share_a_code_in_order_of_appearance():
    rng = np.random.default_rng(0)
    texts = ["".join(rng.choice(list("ab\u00e9"), rng.integers(7))) for _ in range(3000)]
    data, starts, ends = create_spans(texts)
    first_indices, codes = factorise_spans(data, starts, ends)
    distinct_texts = join_spans(data, starts[first_indices], ends[first_indices]).split("\0")[:-1]
    assert distinct_texts == list(dict.fromkeys(texts))
    assert [distinct_texts[code] for code in codes] == texts

"""The fast path over a matrix in text: regular lines go straight into float32 rows.

General CSV readers build a column at a time, which is slow for thousands of columns and needs a
second copy to transpose the result. An irregular line is only marked here, and is then parsed by
the general code in `formats.delimited`.
"""

import numpy as np

from methylens.io.text.columns import SKIP, TEXT
from methylens.runtime.arrays import Array, BoolArray, FloatArray, IntArray
from methylens.runtime.jit import inline_kernel, kernel

_NEWLINE, _RETURN, _SPACE, _QUOTE, _PLUS, _MINUS, _ZERO, _E = b'\n\r "+-0e'
_N, _A, _POINT, _BRACKET, _LESS = b"na.[<"
_LOWER_CASE = 0x20
_MAX_DIGITS = 18
_POWERS = 10.0 ** np.arange(61)
_IRREGULAR = -1


@kernel
def scan_lines(
    data: Array,
    separator: int,
    mark: int,
    slots: IntArray,
    is_p_value: BoolArray,
    values: FloatArray,
    text: Array,
    irregular: IntArray,
) -> tuple[int, int, int]:
    """Parse each line of `data`, which ends in a newline, into one row of `values`.

    `slots` gives each column's index in a row, TEXT or SKIP; a p-value may start with `<`. Text
    fields go to `text`, each followed by a newline. An irregular line gets empty text fields, and
    its (row, start, end) in `irregular`.
    Returns the counts of rows, bytes of text, and irregular lines.
    """
    # In a comma-separated file, a decimal comma can only stand inside quotes.
    unquoted_mark = _POINT if mark == separator else mark
    offset = row = text_size = irregular_count = 0
    while offset < len(data) and row < len(values):
        line_start, text_start = offset, text_size
        column = -1
        while column < len(slots) - 1:
            offset, column = _parse_decimals(
                data, offset, separator, unquoted_mark, slots, column, values[row]
            )
            while data[offset] == _SPACE:
                offset += 1
            is_quoted = data[offset] == _QUOTE
            offset += is_quoted
            terminator = _QUOTE if is_quoted else separator
            if slots[column] == TEXT:
                offset, text_size = _copy_text(data, offset, terminator, text, text_size)
            elif slots[column] == SKIP:
                while data[offset] != terminator and data[offset] != _NEWLINE:
                    offset += 1
            else:
                offset += is_p_value[column] and data[offset] == _LESS
                field_mark = mark if is_quoted else unquoted_mark
                offset, values[row, slots[column]] = _parse_number(data, offset, field_mark)
            if data[offset] == separator and not is_quoted:
                offset += 1
                continue
            offset = _skip_terminator(data, offset, is_quoted, separator, column == len(slots) - 1)
            if offset == _IRREGULAR:
                break
        while offset != _IRREGULAR and (data[offset] == separator or data[offset] == _RETURN):
            offset += 1
        # Comments, section markers, escaped names and blank lines all start below "0" or at "[".
        first = text[text_start] if text_size > text_start else _ZERO
        if offset == _IRREGULAR or data[offset] != _NEWLINE or first < _ZERO or first == _BRACKET:
            offset, text_size = line_start, text_start
            while data[offset] != _NEWLINE:
                offset += 1
            for column in range(len(slots)):
                if slots[column] == TEXT:
                    text[text_size] = _NEWLINE
                    text_size += 1
            irregular[irregular_count, 0] = row
            irregular[irregular_count, 1] = line_start
            irregular[irregular_count, 2] = offset
            irregular_count += 1
        offset += 1
        row += 1
    return row, text_size, irregular_count


@inline_kernel
def _parse_decimals(
    data: Array, offset: int, separator: int, mark: int, slots: IntArray, column: int, row: Array
) -> tuple[int, int]:
    """Parse the fields after `column` while they are like `0.123`; return the next one's position.

    Nearly all of the time is spent here. Unsigned indices save a test for negative ones.
    """
    column += 1
    while column < len(slots) - 1 and slots[np.uint64(column)] >= 0:
        end, digits = _parse_digits(data, offset, 0)
        fraction_start, mark_length = end, 0
        if data[np.uint64(end)] == mark:
            fraction_start, mark_length = end + 1, 1
            end, digits = _parse_digits(data, fraction_start, digits)
        if data[np.uint64(end)] != separator or not mark_length < end - offset <= _MAX_DIGITS:
            break
        row[np.uint64(slots[np.uint64(column)])] = digits / _POWERS[np.uint64(end - fraction_start)]
        offset = end + 1
        column += 1
    return offset, column


@inline_kernel
def _parse_digits(data: Array, offset: int, number: int) -> tuple[int, int]:
    while _is_digit(data[np.uint64(offset)]):
        number = number * 10 + (data[np.uint64(offset)] - _ZERO)
        offset += 1
    return offset, number


@inline_kernel
def _skip_terminator(data: Array, offset: int, is_quoted: bool, separator: int, last: bool) -> int:
    """Skip a closing quote, padding and the separator."""
    if is_quoted:
        if data[offset] != _QUOTE:
            return _IRREGULAR
        offset += 1
    while data[offset] == _SPACE and separator != _SPACE:
        offset += 1
    if data[offset] == separator:
        return offset + 1
    return offset if last else _IRREGULAR


@inline_kernel
def _copy_text(
    data: Array, offset: int, terminator: int, text: Array, size: int
) -> tuple[int, int]:
    start = size
    while data[offset] != terminator and data[offset] != _NEWLINE:
        text[size] = data[offset]
        offset += 1
        size += 1
    while size > start and text[size - 1] <= _SPACE:
        size -= 1
    text[size] = _NEWLINE
    return offset, size + 1


@inline_kernel
def _parse_number(data: Array, start: int, mark: int) -> tuple[int, float]:
    """Return the end and the value of the number at `start`; NaN for `NA`, `NaN` or no number."""
    first_digit = start + (data[start] == _MINUS)
    offset, digits = _parse_digits(data, first_digit, 0)
    exponent, count = 0, offset - first_digit
    if count > _MAX_DIGITS:
        return start, np.nan
    if data[offset] == mark:
        offset += 1
        while _is_digit(data[offset]):
            if digits < 10 ** (_MAX_DIGITS - 1):
                digits = digits * 10 + (data[offset] - _ZERO)
                exponent -= 1
            count += 1
            offset += 1
    if count == 0:
        if data[start] | _LOWER_CASE == _N and data[start + 1] | _LOWER_CASE == _A:
            return start + 2 + (data[start + 2] | _LOWER_CASE == _N), np.nan
        return start, np.nan
    if data[offset] | _LOWER_CASE == _E:
        sign = data[offset + 1]
        first_digit = offset + 1 + (sign in (_MINUS, _PLUS))
        offset, power = _parse_digits(data, first_digit, 0)
        if not 0 < offset - first_digit <= 4:
            return start, np.nan
        exponent += -power if sign == _MINUS else power
    if abs(exponent) >= len(_POWERS):
        return start, np.nan
    value = digits / _POWERS[-exponent] if exponent <= 0 else digits * _POWERS[exponent]
    return offset, -value if data[start] == _MINUS else value


@inline_kernel
def _is_digit(byte: int) -> bool:
    return _ZERO <= byte <= _ZERO + 9

"""Text as columns: numbers, CSV tables, and folders with one small file for each image."""

import csv
import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from sparsebox.data.problems import Problems
from sparsebox.errors import InputError
from sparsebox.files import read_text
from sparsebox.formats.reading.folders import head

CODED = pa.dictionary(pa.int32(), pa.string())
_NUMBER = r"^[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?$"


def numbers(texts: Any) -> np.ndarray:
    """Return strings as floats, with NaN for each that is no number. A decimal comma counts as a point."""
    texts = texts if isinstance(texts, pa.Array | pa.ChunkedArray) else pa.array(texts, pa.string())
    try:
        values = texts.cast(pa.float64())
    except pa.ArrowInvalid:
        texts = pc.utf8_trim_whitespace(texts)
        # 1,234 may be a thousand, unless another number shows that this text has decimal commas.
        if pc.any(pc.match_substring_regex(texts, r"^[-+]?(0?,[0-9]+|[0-9]+,([0-9]{1,2}|[0-9]{4,}))$")).as_py():
            texts = pc.replace_substring(texts, ",", ".")
        values = pc.if_else(pc.match_substring_regex(texts, _NUMBER), texts, None).cast(pa.float64())
    return values.to_numpy(zero_copy_only=False)


@dataclass(frozen=True)
class Rows:
    """The lines of many text files, split into fields. Empty lines and `#` comments are left out.

    Attributes:
        fields: The fields of all rows, one row after another.
        start: Each row's first field.
        count: Each row's number of fields.
        file: Each row's index into `files`.
        line: Each row's line number.
    """

    files: Sequence[Path]
    fields: pa.Array
    start: np.ndarray
    count: np.ndarray
    file: np.ndarray
    line: np.ndarray

    def where(self, row: int) -> tuple[Path, str]:
        """Return a row's file and record, for a message."""
        return self.files[self.file[row]], f"line {self.line[row]}"

    def keys(self, stop: np.ndarray, rows: np.ndarray | slice = slice(None)) -> pa.Array:
        """Return the fields of some rows up to each one's `stop` as one text, since a name may hold spaces."""
        bounds = np.append(np.column_stack([self.start, stop])[rows], len(self.fields))
        words = pa.LargeListArray.from_arrays(bounds, self.fields.cast(pa.string()))
        return pc.binary_join(words.take(np.arange(0, len(words), 2)), " ")

    def text(self, row: int) -> str:
        """Return the start of a row, quoted, for a message."""
        words = self.fields.slice(self.start[row], min(self.count[row], 8)).to_pylist()
        text = " ".join(words)[:100]
        return repr(f"{text} ..." if self.count[row] > 8 else text)


def read_rows(files: Sequence[Path], problems: Problems) -> Rows:
    """Read files whose fields are parted by spaces, tabs or semicolons, or by commas that are no decimal marks."""
    texts = [""] * len(files)
    for index, file in enumerate(files):
        with problems.reading(file):
            texts[index] = read_text(file)
    lines = pc.split_pattern(pa.array(texts, pa.large_string()), "\n")
    file, flat = pc.list_parent_indices(lines).to_numpy(), lines.flatten()
    line = np.arange(len(flat)) - lines.offsets.to_numpy()[file] + 1
    if any("," in text or ";" in text for text in texts):
        flat = pc.replace_substring_regex(flat, r";|,\s", " ")
        spaced = pc.match_substring_regex(flat, r"[0-9]\s+[-+.]?[0-9].*[0-9]\s+[-+.]?[0-9]")
        flat = pc.if_else(spaced, flat, pc.replace_substring(flat, ",", " "))
    flat = pc.utf8_trim_whitespace(flat)
    kept = pc.and_not(pc.not_equal(flat, ""), pc.starts_with(flat, "#")).to_numpy(zero_copy_only=False)
    fields = pc.utf8_split_whitespace(flat.filter(kept))
    offsets = fields.offsets.to_numpy().astype(np.int64)
    return Rows(files, fields.flatten(), offsets[:-1], np.diff(offsets), file[kept], line[kept])


def read_lines(path: Path) -> list[str]:
    """Return the lines of a list file that are not empty, without the spaces around them."""
    return [line for line in map(str.strip, read_text(path).split("\n")) if line]


@dataclass(frozen=True)
class Header:
    """A CSV file's column names in lower case, its delimiter, and the number of the line that holds the names."""

    columns: tuple[str, ...]
    delimiter: str
    line: int


def find_header(path: Path, column: str) -> Header | None:
    """Return the first line near the top of a CSV file that names this lower-case column, whatever stands above it."""
    for number, line in enumerate(re.split(r"\r\n?|\n", head(path)), 1):
        delimiter = max(",;\t|", key=line.count)
        columns = tuple(re.sub(r"[\s_\"]", "", name).lower() for name in next(csv.reader([line], delimiter=delimiter)))
        if column in columns:
            return Header(columns, delimiter, number)
    return None


def read_csv(path: Path, header: Header, texts: Collection[str], floats: Collection[str]) -> pa.Table:
    """Return those of the lower-case columns that the file has: `texts` dictionary-coded, `floats` null where empty.

    Row `r` is line `header.line + 1 + r`, so empty lines stay, as rows of empty texts. What is no number is NaN.
    """
    names = [name if header.columns.index(name) == at else f"{name} {at}" for at, name in enumerate(header.columns)]
    if twice := [name for name in (*texts, *floats) if header.columns.count(name) > 1]:
        raise InputError(f"{path}, line {header.line}: two columns are called {twice[0]}. Remove one.")
    texts, floats = ([name for name in wanted if name in names] for wanted in (texts, floats))

    def parse(content: Any, types: Mapping[str, pa.DataType], threads: bool) -> pa.Table:
        return pyarrow.csv.read_csv(
            content,
            pyarrow.csv.ReadOptions(use_threads=threads, block_size=1 << 22, skip_rows=header.line, column_names=names),
            pyarrow.csv.ParseOptions(delimiter=header.delimiter, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=types, include_columns=list(types), null_values=[""]),
        )

    coded = dict.fromkeys(texts, CODED)
    try:
        with pa.OSFile(os.fsencode(path)) as file:  # as bytes, since a name need not be UTF-8
            return parse(file, coded | dict.fromkeys(floats, pa.float64()), threads=True)
    except pa.ArrowInvalid:
        # Arrow takes a line of spaces for a row that is too short.
        content = pa.BufferReader(re.sub(rb"\n[ \t]+(?=[\r\n]|$)", b"\n", path.read_bytes()))
    try:
        # Only a single thread knows the line numbers.
        table = parse(content, coded | dict.fromkeys(floats, pa.string()), threads=False)
    except pa.ArrowInvalid as error:
        if "Empty CSV file" in str(error) or "Could not skip initial" in str(error):
            return pa.schema(coded | dict.fromkeys(floats, pa.float64())).empty_table()
        remedy = "Save the file as UTF-8" if "UTF8" in str(error) else "Give each row the columns of the header"
        raise InputError(f"{path}: {' '.join(str(error).split())[:300]}. {remedy}.") from None
    for name in floats:
        blank = pc.equal(pc.utf8_trim_whitespace(table[name]), "")
        table = table.set_column(table.column_names.index(name), name, pc.if_else(blank, None, numbers(table[name])))
    return table


def decoded(column: pa.ChunkedArray) -> tuple[np.ndarray, pa.Array]:
    """Return a dictionary-coded column as indices and its distinct values, trimmed, in the order of first use."""
    # Hashing each block's few values once is several times as fast as hashing every row.
    chunks = [chunk for chunk in column.chunks if len(chunk)]
    values = pa.concat_arrays([pa.array([], pa.string()), *(chunk.dictionary for chunk in chunks)])
    codes, distinct = _encoded(pc.utf8_trim_whitespace(values))
    indices, row, value = np.empty(len(column), np.int32), 0, 0
    for chunk in chunks:
        indices[row : row + len(chunk)] = codes[value:][chunk.indices.to_numpy()]
        row, value = row + len(chunk), value + len(chunk.dictionary)
    return indices, distinct


def _encoded(values: pa.Array) -> tuple[np.ndarray, pa.Array]:
    # Open Images is sorted by id, and a hash table of millions of ids would outgrow the processor's cache.
    if pc.all(pc.less_equal(values[:-1], values[1:])).as_py():
        first = np.append(True, pc.not_equal(values[:-1], values[1:]).to_numpy(zero_copy_only=False))
        return first.cumsum(dtype=np.int32) - 1, values.filter(first)
    coded = values.dictionary_encode()
    return coded.indices.to_numpy(), coded.dictionary

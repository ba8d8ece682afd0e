"""Any ordinary file as a table of text, indexed by line so that errors can say where a cell is."""

import csv
import gzip
import re
import warnings
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from io import BytesIO, StringIO
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute
import pyarrow.csv

from recutils.data.grades import POINTS, spelling
from recutils.errors import DataError

TEXT = pd.StringDtype("pyarrow")
_SEPARATORS = {"::": "::", "tab": "\t", "semicolon": ";", "comma": ",", "bar": "|", "space": " "}
_TOP = 40  # lines among which the header may be
_TOTAL = r"(?i)(grand )?(totals?|sum|average):?"


def counted(count: int, noun: str) -> str:
    """A count and its noun, as in "1 row" and "1,200 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


@dataclass
class Table:
    """A file being read. `cells` is indexed by line, and its columns are numbered from 0."""

    name: str
    known: Callable[[str], bool]  # whether a cell is the name of a column
    flag: str = "--"  # what the command puts before this file's options
    separator: str = ""
    cells: pd.DataFrame = field(default_factory=pd.DataFrame)
    widths: pd.Series = field(default_factory=pd.Series)  # cells on each line, for delimited text
    header: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def option(self, name: str, value: Any = None) -> str:
        """An option as Python and as the command spell it."""
        if value is None:
            return f"{name}= ({self.flag}{name})"
        return f"{name}={value!r} ({self.flag}{name} {value})"

    def check(self, option: str, value: object, *choices: str) -> None:
        """Raise a `DataError` unless an option's value is None or one of `choices`."""
        if value not in (None, *choices):
            raise DataError(
                f"{self.option(option)} must be {' or '.join(map(repr, choices))}, not {value!r}."
            )

    def warn(self, note: str) -> None:
        """Issue a warning about this file, and keep it among the notes."""
        self.notes.append(note)
        warnings.warn(f"{self.name}: {note}", stacklevel=2)

    def label(self, column: int) -> str:
        """How messages refer to a column: by its name in the header, or else by its number from 1."""
        named = column < len(self.header) and self.header[column]
        return f"column {self.header[column]!r}" if named else f"column {column + 1}"

    def refuse(self, cells: pd.Series, bad: Any, fault: str) -> None:
        """Raise a `DataError` at the first of `cells` (part of one column) where `bad` is true, if any."""
        if len(rows := np.flatnonzero(np.asarray(bad, bool))):
            where = f"{self.name}, line {cells.index[rows[0]]}, {self.label(cells.name)}"
            raise DataError(f"{where}: {cells.iloc[rows[0]]!r} {fault}")

    def _one_of(self, names: list[str], likely: list[str], option: str, chosen: str | None) -> str:
        """The sheet or member that the user chose, or else the only likely one."""
        found = likely or names if chosen is None else [n for n in names if str(chosen) in (n, Path(n).name)]
        if not names:
            raise DataError(f"{self.name} is empty.")
        if len(found) != 1:
            listed = ", ".join(map(repr, (found or names)[:30]))
            raise DataError(f"{self.name} holds {listed}. Choose one with {self.option(option)}.")
        if len(names) > 1:
            self.notes.append(f"Read only the {option} {Path(found[0]).name!r}, of {len(names)}.")
        return found[0]

    def unpack(self, path: Path, member: str | None, likely: str) -> bytes:
        """The file's bytes, out of any archive. Of several members, one with a `likely` name is taken."""
        try:
            data = path.read_bytes()
            if data.startswith(b"PK\x03\x04") and not _is_workbook(data):
                archive = zipfile.ZipFile(BytesIO(data))
                names = [n for n in archive.namelist() if not re.search(r"(?i)/$|(^|/)(\.|readme|licen)", n)]
                found = [name for name in names if re.search(likely, Path(name).name.lower())]
                data = archive.read(self._one_of(names, found, "member", member))
            return gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
        except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
            raise DataError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from error

    def decode(self, data: bytes, encoding: str) -> str:
        """The file's bytes as text, with plain line ends and no byte order mark."""
        advice = (
            f"Name its encoding with {self.option('encoding')}: cp1252 or latin-1 for most Western files, "
            "utf-16 for Excel's Unicode text."
        )
        try:
            text = data.decode(encoding)
        except UnicodeDecodeError as error:
            line = len(data[: error.start + 1].splitlines())
            raise DataError(f"{self.name}, line {line}: the text is not {encoding}. {advice}") from error
        except LookupError as error:
            raise DataError(f"There is no encoding called {encoding!r}. {advice}") from error
        if text.count("\0", 0, 8) > 2:
            raise DataError(f"{self.name} is not {encoding} text: it is full of NUL characters. {advice}")
        return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")

    def load(self, data: bytes, encoding: str, separator: str | None, sheet: str | None, least: int) -> None:
        """Fill `cells` with the rows that are not blank. The table has at `least` this many columns."""
        if data.startswith(b"\xd0\xcf\x11\xe0"):
            raise DataError(f"{self.name} is an old or encrypted Excel file. Save it as plain xlsx or CSV.")
        if data.startswith(b"PAR1"):
            cells = self._parquet(data)
        elif _is_workbook(data):
            cells = self._workbook(data, sheet)
        else:
            cells = self._delimited(self.decode(data, encoding), separator, least)
        cells = (
            cells.astype(TEXT).fillna("").apply(lambda column: column.str.strip(" \t\n\0\xa0\u200b\ufeff"))
        )
        self.cells = (
            cells[np.any([cells[at].ne("").to_numpy(bool) for at in cells], axis=0)] if len(cells) else cells
        )
        if self.cells.empty:
            raise DataError(f"{self.name} is empty.")

    def _parquet(self, data: bytes) -> pd.DataFrame:
        from pyarrow import parquet

        try:
            table = parquet.read_table(pa.BufferReader(data))
        except (OSError, pa.ArrowException) as error:
            raise DataError(f"{self.name} is a damaged Parquet file: {error}") from error
        columns = []
        for name, column in zip(table.column_names, table.columns, strict=True):
            with suppress(pa.ArrowInvalid):  # whole numbers, such as ids beside a gap, stay whole
                column = column.cast(pa.int64()) if pa.types.is_floating(column.type) else column
            try:
                column = column.cast(pa.string())
            except pa.ArrowException:
                values = (v if isinstance(v, list) else [v] for v in column.to_pylist())
                column = pa.chunked_array([["|".join(str(x) for x in v if x is not None) for v in values]])
            columns.append(pa.chunked_array([[name], *column.chunks], pa.string()))
        return _frame(columns)

    def _workbook(self, data: bytes, sheet: str | None) -> pd.DataFrame:
        from openpyxl import load_workbook  # unlike pandas, it keeps #DIV/0! from passing as a blank

        book = load_workbook(BytesIO(data), data_only=True)
        pages = {page.title: list(page.values) for page in book.worksheets if any(map(any, page.values))}
        headed = [
            n for n in pages if any(sum(self.known(str(c or "")) for c in row) > 1 for row in pages[n][:_TOP])
        ]
        rows = pages[self._one_of(list(pages), headed, "sheet", sheet)]
        return _frame(
            [["" if cell is None else str(cell) for cell in cells] for cells in zip(*rows, strict=True)]
        )

    def _delimited(self, text: str, separator: str | None, least: int) -> pd.DataFrame:
        text = text.rstrip("\n")
        if text.startswith("```"):  # pasted with its code fence
            text = "\n" + text.partition("\n")[2].removesuffix("\n```")
        if not text.strip():
            return pd.DataFrame()
        separator = {**_SEPARATORS, r"\t": "\t"}.get(separator or "", separator) or _sniff(text, least)
        if not separator:
            raise DataError(
                f"{self.name} does not split into {least} or more columns at any usual separator. "
                f"If it has another, give it with {self.option('separator')}."
            )
        self.separator = separator
        if len(separator.encode()) > 1:  # the parsers take one byte
            text, separator = text.replace(separator, "\x1f"), "\x1f"
        *top, rest = text.split("\n", _TOP)
        cells = pd.DataFrame()
        if len(top) == _TOP and _is_tidy(text, separator):
            with suppress(pa.ArrowInvalid):  # below any titles, lines of one length can go the fast way
                cells = _regular(rest, separator)
                cells.index, text = cells.index + _TOP, "\n".join([*top, ""])
        lines, rows = zip(*self._rows(text, separator), strict=True)
        self.widths = pd.concat([pd.Series(map(len, rows), lines), pd.Series(cells.shape[1], cells.index)])
        if cells.empty and (spanning := text.count("\n") + 1 - len(rows)):
            self.warn(f"Read {counted(spanning, 'line break')} inside quotes as part of a cell.")
        general = _frame(list(zip_longest(*rows, fillvalue=""))).set_axis(list(lines))
        return general if cells.empty else pd.concat([general, cells])

    def _rows(self, text: str, separator: str) -> list[tuple[int, tuple[str, ...]]]:
        """Parse strictly, since a stray quote would otherwise swallow the rows below it."""
        dialects: list[dict[str, Any]] = [{}, *([{"escapechar": "\\"}] if '\\"' in text else [])]
        if separator in "\t|\x1f" and not text.startswith('"'):  # such files seldom quote their cells
            dialects.append({"quoting": csv.QUOTE_NONE})
        for dialect in dialects:
            reader, rows, line = _reader(text, separator, strict=True, **dialect), [], 1
            with suppress(csv.Error):
                for row in reader:
                    rows.append((line, tuple(row)))
                    line = reader.line_num + 1
                return rows
        raise DataError(f'{self.name}, line {line}: a cell opens with a quote (") and does not end with one.')

    def take_header(self, line: int | None) -> None:
        """Split off the header, at `line` (0 for none) or else the first row with most `known` names."""
        top = {
            at: list(row) for at, row in zip(self.cells.index, self.cells.head(_TOP).to_numpy(), strict=False)
        }
        if line is None:
            names = {at: sum(map(self.known, row)) for at, row in top.items()}
            filled = {at: sum(map(bool, row)) for at, row in top.items()}
            enough = min(3, Counter(list(filled.values())[::-1]).most_common(1)[0][0])
            first = next(at for at in top if filled[at] >= enough)
            likely = [at for at in top if names[at] >= 2 and not any(map(_is_value, top[at]))]
            if likely or names[first] >= 2 or not any(map(_is_value, top[first])):
                line = first = max(likely, key=names.__getitem__, default=first)
        elif (first := int(line)) and first not in self.cells.index:
            raise DataError(f"{self.name} has nothing on line {line}, which {self.option('header')} names.")
        if above := int((self.cells.index < first).sum()):
            self.warn(f"Skipped {counted(above, 'line')} above the table.")
        self.header = list(self.cells.loc[first]) if line else []
        self.cells = self.cells.iloc[above + bool(line) :]
        if self.cells.empty:
            raise DataError(f"{self.name} has a header and no rows.")
        at, word = next((at, cell) for at, cell in self.cells.iloc[-1].items() if cell)
        if re.fullmatch(_TOTAL, word) and len(self.cells) > 1 and (self.cells[at] == word).sum() == 1:
            self.cells = self.cells.iloc[:-1]
            self.warn("Left out the last row, which is a total.")
        if self.separator:
            width = np.flatnonzero(self.header)[-1] + 1 if line else self.widths[self.cells.index].mode()[0]
            for column in self.cells.columns[width:]:
                fault = (
                    f"lies past the table's {width} columns. Quote any cell that holds {self.separator!r}."
                )
                self.refuse(self.cells[column], self.cells[column] != "", fault)
            self.cells = self.cells.iloc[:, :width]


def _is_value(cell: str) -> bool:
    """A number or a grade, as opposed to a column's name."""
    return bool(re.fullmatch(r"[-+−]?[.,]?\d[\d.,]*", cell)) or spelling(cell) in POINTS


def _is_workbook(data: bytes) -> bool:
    return data.startswith(b"PK\x03\x04") and "xl/workbook.xml" in zipfile.ZipFile(BytesIO(data)).namelist()


def _frame(columns: list[Any]) -> pd.DataFrame:
    table = pa.table({str(position): column for position, column in enumerate(columns)})
    frame = table.to_pandas(types_mapper={pa.string(): TEXT}.get).rename(columns=int)
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1))


def _reader(text: str, separator: str, **dialect: Any) -> Any:
    return csv.reader(StringIO(text), delimiter=separator, skipinitialspace=True, **dialect)


def _sniff(text: str, least: int) -> str | None:
    """The separator that cuts most lines to one width. (`csv.Sniffer` trips on titles and decimal commas.)"""
    sample = text[:50_000]

    def agreement(separator: str) -> float:
        widths = Counter(
            len(row) for row in _reader(sample.replace(separator, "\x1f"), "\x1f") if len(row) >= least
        )
        return max(widths.values(), default=0) * (0.4 if separator == " " else 1)  # any prose has spaces

    best = max(_SEPARATORS.values(), key=agreement)
    return best if agreement(best) else None


def _is_tidy(text: str, separator: str) -> bool:
    """Whether quotes, if any, enclose whole cells on one line, and spaces do not pad the separator."""
    if separator == " " and ("  " in text or "\n " in f"\n{text}"):
        return False
    mark = f"\\x{ord(separator):02x}"
    cell = f'("([^"\n]|"")*"|[^"\n{mark}]*)'
    whole = pa.scalar(text, pa.large_string())
    return (
        '"' not in text
        or pyarrow.compute.match_substring_regex(whole, f"^({cell}[\n{mark}])*{cell}$").as_py()
    )


def _regular(text: str, separator: str) -> pd.DataFrame:
    """The fast way, for tidy text with the same number of cells on every line."""
    names = [str(position) for position in range(len(next(_reader(text[:50_000], separator))) or 1)]
    table = pyarrow.csv.read_csv(
        pa.BufferReader(text.encode()),
        pyarrow.csv.ReadOptions(column_names=names),
        pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
    return _frame(table.columns)

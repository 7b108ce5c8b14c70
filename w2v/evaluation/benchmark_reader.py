"""Parses analogy and word-similarity benchmarks, detecting the kind from the columns."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Reversible
from dataclasses import dataclass
from pathlib import Path

from w2v.errors import W2VError
from w2v.files import PathLike
from w2v.files.delimited import detect_delimiter, split_fields
from w2v.files.input import InputFile, read_lines
from w2v.files.signatures import is_w2v_file
from w2v.training.inheritance import may_be_utf8

BENCHMARK_DELIMITERS = "\t;,| "  # In order of preference: the least likely to occur inside a field comes first.
SAMPLE_ROW_COUNT = 200
_NUMBER = re.compile(r"[-+−]?([0-9]+([.,][0-9]*)?|[.,][0-9]+)([eE][-+]?[0-9]{1,2})?")
_MALFORMED_SCORE = re.compile(r"[-+#\d]|(nan|inf|infinity|n/?a)$", re.IGNORECASE)
_WORD_COLUMN_NAME = re.compile(r"(word|w|term|item)?[ _]?[1-4a-d]|expected|answer|target", re.IGNORECASE)
_SCORE_COLUMN_NAME = re.compile(r"(.*[ _])?(score|sim|similarity|relatedness|rating)|human.*|mean", re.IGNORECASE)
_INDEX_COLUMN_NAME = re.compile(r"((row|pair)[ _]?)?(id|index|no\.?|)|unnamed: \d+", re.IGNORECASE)
_SECTION_COLUMN_NAME = re.compile("type|category|section|relation", re.IGNORECASE)

type NumberedRows = dict[int, list[str]]
"""Maps one-based line numbers to fields."""

logger = logging.getLogger("w2v")


@dataclass(frozen=True)
class AnalogyBenchmark:
    """Each of `questions` is [a, b, c, d]: a is to b as c is to d."""

    name: str
    questions: list[list[str]]
    sections: list[str]
    """The section of each question; empty before the first section."""

    def select_questions(self, indices: slice) -> AnalogyBenchmark:
        """Return a benchmark with only the questions at `indices`."""
        return AnalogyBenchmark(self.name, self.questions[indices], self.sections[indices])


@dataclass(frozen=True)
class SimilarityBenchmark:
    """Each of `questions` is a word pair, with its reference similarity in `scores`."""

    name: str
    questions: list[list[str]]
    scores: list[float]

    def select_questions(self, indices: slice) -> SimilarityBenchmark:
        """Return a benchmark with only the pairs at `indices`."""
        return SimilarityBenchmark(self.name, self.questions[indices], self.scores[indices])


type Benchmark = AnalogyBenchmark | SimilarityBenchmark


def read_benchmark(path: PathLike, encoding: str = "utf-8") -> Benchmark:
    """Parse the benchmark at `path`. Raise `W2VError` if it is neither kind of benchmark, or has a malformed row.

    `encoding` is shared with the corpus or the vector file, so it applies only if the benchmark is not valid UTF-8.
    """
    file = InputFile.from_path(path)
    if file.path and is_w2v_file(file.path):
        raise W2VError(f"{file} is a w2v model, not a benchmark: pass each model with -m")
    if file.path and may_be_utf8(file):
        encoding = "utf-8"
    lines = {line_number: line for line_number, line in enumerate(read_lines(file, encoding), 1) if line.strip()}
    delimiter, _ = detect_delimiter(
        list(lines.values())[:SAMPLE_ROW_COUNT],
        lambda sample: _find_modal_width(_clean_rows(enumerate(sample)).values())[1],
        BENCHMARK_DELIMITERS,
        _split_line,
    )
    rows = _clean_rows((line_number, _split_line(line, delimiter)) for line_number, line in lines.items())
    width, _ = _find_modal_width(rows.values())
    header_number, names = _find_header(rows, width)
    if header_number:
        logger.info(f"{file}: skipping line {header_number} as a header.")
        header = rows[header_number]
        rows = {number: fields for number, fields in rows.items() if number > header_number and fields != header}
    sample = [fields for fields in rows.values() if len(fields) == width][:SAMPLE_ROW_COUNT]
    columns = list(zip(*sample, strict=True))
    is_numeric = [2 * sum(map(_is_number, values)) >= len(sample) for values in columns]
    text_columns = [column for column in range(len(columns)) if not is_numeric[column]]
    named_columns = _find_columns(names, _WORD_COLUMN_NAME, range(len(columns)))
    score_columns = [column for column in range(len(columns)) if is_numeric[column]]
    if len(score_columns) > 1 or len(text_columns) >= 4:
        score_columns = [column for column in score_columns if not _is_row_index(names[column], columns, column)]

    if len(word_columns := _find_columns(names, _WORD_COLUMN_NAME, text_columns)) != 4 and not score_columns:
        word_columns = text_columns
    if len(word_columns) == 4:
        section_columns = _find_columns(names, _SECTION_COLUMN_NAME, set(text_columns) - set(word_columns))
        return _parse_analogies(Path(path).name, file, rows, word_columns, section_columns, width)
    if len(word_columns := named_columns) != 2:
        word_columns = [0, 1] if len(columns) == 3 and is_numeric[2] else text_columns[:2]
    score_columns = [column for column in score_columns if column not in word_columns]
    if len(word_columns) < 2 or not score_columns:
        hint = ", and a header must name them word1, word2 and so on" if width > 4 else ""
        raise W2VError(f"{file} is not a benchmark: each row must contain four words, or two words and a score{hint}")
    following_columns = [column for column in score_columns if column > word_columns[1]]
    score_column = (_find_columns(names, _SCORE_COLUMN_NAME, score_columns) or following_columns or score_columns)[0]
    if len(score_columns) > 1:
        logger.info(f"{file}: using column {score_column + 1} as the score.")
    header_rows = [names] if header_number else []
    return _parse_pairs(Path(path).name, file, rows, word_columns, score_column, width, header_rows)


def _find_header(rows: NumberedRows, width: int) -> tuple[int, list[str]]:
    """Return the line number and the `width` names of a header that names the word columns, or 0 and placeholders."""
    for line_number, fields in rows.items():
        word_name_count = sum(bool(_WORD_COLUMN_NAME.fullmatch(field)) for field in fields)
        has_score = any(_is_number(field) or _MALFORMED_SCORE.match(field) for field in fields)
        names_pair = word_name_count >= 2 and len(fields) > 2 and not has_score and _precedes_number(rows, line_number)
        if (word_name_count == 4 or names_pair) and width - len(fields) in (0, 1):
            return line_number, [""] * (width - len(fields)) + fields  # R writes no name for its row index.
        if _is_section(fields) or len(fields) == width:
            break
    return 0, ["?"] * width


def _precedes_number(rows: NumberedRows, header_number: int) -> bool:
    """Return whether the row after `header_number` has a number, which shows that the header is not data."""
    return any(map(_is_number, next((fields for number, fields in rows.items() if number > header_number), [])))


def _find_columns(names: list[str], pattern: re.Pattern[str], columns: Iterable[int]) -> list[int]:
    return [column for column in sorted(columns) if pattern.fullmatch(names[column])]


def _is_row_index(name: str, columns: list[tuple[str, ...]], column: int) -> bool:
    """Without a name, an index is a first column of distinct integers. They have gaps if rows were filtered."""
    values = [value for value in columns[column] if _is_number(value)]
    is_distinct = column == 0 and len(set(values)) == len(values) and not _SCORE_COLUMN_NAME.fullmatch(name)
    return all(map(str.isdigit, values)) and (is_distinct or bool(_INDEX_COLUMN_NAME.fullmatch(name)))


def _is_number(field: str) -> bool:
    return len(field) < 100 and bool(_NUMBER.fullmatch(field))


def _is_section(fields: list[str]) -> bool:
    return fields[0].startswith(":")


def _split_line(line: str, delimiter: str) -> list[str]:
    """Return the stripped fields of `line`, without trailing empty ones. A space stands for any whitespace."""
    fields = line.split() if delimiter == " " else [field.strip() for field in split_fields(line, delimiter)]
    while fields and not fields[-1]:
        fields.pop()
    return fields


def _clean_rows(numbered_rows: Iterable[tuple[int, list[str]]]) -> NumberedRows:
    """Drop comments, empty rows and empty leading columns."""
    rows = {number: fields for number, fields in numbered_rows if fields and not "".join(fields).startswith("#")}
    first_column = min((fields.index(next(filter(None, fields))) for fields in rows.values()), default=0)
    return {number: fields[first_column:] for number, fields in rows.items()}


def _find_modal_width(rows: Reversible[list[str]]) -> tuple[int, int]:
    """Return the most frequent field count among possible questions, and its number of rows. Later rows win ties."""
    width_counts = Counter(len(fields) for fields in reversed(rows) if len(fields) >= 3 and not _is_section(fields))
    return width_counts.most_common(1)[0] if width_counts else (0, 0)


def _make_row_error(file: InputFile, line_number: int, fields: list[str], expected: str) -> W2VError:
    return W2VError(
        f"{file}, line {line_number:,}: expected {expected}, not {' | '.join(fields)[:80]!r}; "
        "fix the line, or comment it out with #"
    )


def _parse_analogies(
    name: str, file: InputFile, rows: NumberedRows, word_columns: list[int], section_columns: list[int], width: int
) -> AnalogyBenchmark:
    benchmark, section = AnalogyBenchmark(name, [], []), ""
    for line_number, fields in rows.items():
        if _is_section(fields):
            section = " ".join(fields).lstrip(": ")
        elif word_columns[-1] < len(fields) <= width and all(words := [fields[column] for column in word_columns]):
            labels = [fields[column] for column in section_columns if column < len(fields)]
            benchmark.questions.append(words)
            benchmark.sections.append(" ".join(labels) or section)
        elif benchmark.questions or section:  # Before the first question or section, the row is a title.
            raise _make_row_error(file, line_number, fields, "four words")
    return benchmark


def _parse_pairs(
    name: str,
    file: InputFile,
    rows: NumberedRows,
    word_columns: list[int],
    score_column: int,
    width: int,
    header_rows: list[list[str]],
) -> SimilarityBenchmark:
    benchmark = SimilarityBenchmark(name, [], [])
    for line_number, fields in rows.items():
        # In a three-column file, a fourth field is more likely the decimals of a score than a comment.
        has_columns = len(fields) == 3 if width == 3 else len(fields) > max(*word_columns, score_column)
        if has_columns and _is_number(fields[score_column]) and all(fields[column] for column in word_columns):
            benchmark.questions.append([fields[column] for column in word_columns])
            benchmark.scores.append(float(fields[score_column].replace(",", ".").replace("−", "-")))
        elif fields not in header_rows:
            # A title and then a row of column names may precede the data. A pair with a malformed score is neither.
            follows_names = header_rows and len(header_rows[-1]) == width
            if benchmark.questions or follows_names or (has_columns and _MALFORMED_SCORE.match(fields[score_column])):
                raise _make_row_error(file, line_number, fields, "two words and a score")
            logger.info(f"{file}: skipping line {line_number} as a header.")
            header_rows.append(fields)
    return benchmark

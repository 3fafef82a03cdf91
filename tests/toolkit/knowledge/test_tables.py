"""Every value stays with its column's name, in each format that has tables."""

import io
import random
import re

import pytest

from myriad_toolkit.knowledge.cutting import PASSAGE_TOKENS, estimated_tokens
from tests.toolkit.knowledge.documents import pdf, word, write

HEADER = ["Region", "Grade", "Hotel", "Meals"]
RATES = [
    "Region: Nordics | Grade: Junior | Hotel: 110 | Meals: 31",
    "Region: Nordics | Grade: Senior | Hotel: 190 | Meals: 47",
    "Region, Grade: Iberia | Hotel: 95 | Meals: 28",
]
MERGED_HTML = (
    "<table><tr><th>Region<th>Grade<th>Hotel<th>Meals\n\n"
    "<tr><td rowspan=2>Nordics<td>Junior<td>110<td>31<tr><td><p>Senior</p><td>190<td>47"
    "<tr><td colspan='2'>Iberia<td>95<td>28</table>"
)


def merged_word():
    import docx

    rows = [HEADER, ["Nordics", "Junior", "110", "31"], ["", "Senior", "190", "47"]]
    document = docx.Document(io.BytesIO(word([*rows, ["Iberia", "", "95", "28"]])))
    cell = document.tables[0].cell
    cell(1, 0).merge(cell(2, 0))
    cell(3, 0).merge(cell(3, 1))
    document.save(saved := io.BytesIO())
    return saved.getvalue()


def html(rows):
    return "<table>" + "".join("<tr><td>" + "<td>".join(row) for row in rows) + "</table>"


def markdown(rows):
    lines = [rows[0], ["---"] * len(rows[0]), *rows[1:]]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def drawn(rows):
    """A PDF with 30 rows to a page, and the header on the first only."""
    from pypdf import PdfWriter

    writer = PdfWriter()
    for start in range(0, len(rows), 30):
        drawing = "".join(
            f"BT /F1 10 Tf {50 + 120 * x} {700 - 16 * y} Td ({text}) Tj ET "
            for y, row in enumerate(rows[start : start + 30])
            for x, text in enumerate(row)
            if text
        )
        writer.append(io.BytesIO(pdf("", drawing=drawing.encode())))
    writer.write(saved := io.BytesIO())
    return saved.getvalue()


WRITERS = {
    "docx": word,
    "html": html,
    "md": markdown,
    "csv": lambda rows: "\n".join(map(",".join, rows)),
    "pdf": drawn,
}


@pytest.fixture
def passages(knowledge, tmp_path):
    """Those of one document, each of which is found by the file's name."""

    def read(suffix, content):
        folder = write(tmp_path / "docs", {f"sample.{suffix}": content})
        assert not knowledge.add("docs", folder, vectors=False).skipped
        return [each.text for each in knowledge.search("docs", "sample", limit=100)]

    return read


@pytest.mark.parametrize("suffix", ["docx", "html", "md"])
def test_a_merged_cell_counts_in_each_of_its_rows_and_columns(passages, suffix):
    content = merged_word() if suffix == "docx" else MERGED_HTML
    assert passages(suffix, content) == ["\n".join(RATES)]


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_long_table_with_empty_cells_names_every_value_in_every_passage(passages, suffix):
    draw, header = random.Random(2), ["Part", "Weight kg", "Price", "Stock"]
    rows = [
        [f"bolt{n}x", *(str(draw.randrange(900)) * (draw.random() > 0.2) for _ in range(2)), "7"]
        for n in range(70)
    ]
    found = passages(suffix, WRITERS[suffix]([header, *rows]))
    records = [part for text in found for part in re.split(r"\n(?=Part)", text)]
    assert len(found) > 3
    assert sorted(re.split(r" \| |\n", record) for record in records) == sorted(
        [f"{name}: {value}" for name, value in zip(header, row, strict=True) if value]
        for row in rows
    )


@pytest.mark.parametrize("suffix", ["docx", "html", "md", "csv"])
def test_each_part_of_a_long_cell_keeps_its_column_and_its_row(passages, suffix):
    rows = [["Item", "Rule", "Limit"], ["Taxi", "Ask first. " * 300, "40"], ["Bus", "None", "9"]]
    found = [text for text in passages(suffix, WRITERS[suffix](rows)) if "Ask" in text]
    assert len(found) > 3 and sum(text.count("Ask first.") for text in found) == 300
    assert all(re.match(r"Item: Taxi( \| |\n)Rule: Ask", text) for text in found)
    assert max(map(estimated_tokens, found)) <= PASSAGE_TOKENS


@pytest.mark.parametrize(
    ("table", "text"),
    [
        (
            "<tr><td colspan=3>Rates<tr><td rowspan=2>City<td colspan=2>Hotel"
            "<tr><td>Low<td>High<tr><td colspan=3>North<tr><td>Oslo<td>1<td>2",
            "Rates\n\nNorth | City: Oslo | Hotel Low: 1 | Hotel High: 2",
        ),
        ("<tr><th>Owner<td>Legal<tr><th>Desk<td>4471", "Owner | Legal\nDesk | 4471"),
        ("<tr><td>a<td>1<td>2<tr><td>b<td><td>3", "a | 1 | 2\nb | – | 3"),
        ("<tr><td>Site<td>2025<td>2026<tr><td>b<td>4<td>3", "Site: b | 2025: 4 | 2026: 3"),
        (
            "<tr><td>Night desk<td><table><tr><th>Site<th>Line<tr><td>Quay<td>4471</table>",
            "Night desk\n\nSite: Quay | Line: 4471",
        ),
    ],
    ids=["header of two rows", "names down the side", "no header", "years", "nested"],
)
def test_a_header_is_taken_only_where_there_is_one(passages, table, text):
    assert passages("html", f"<table>{table}</table>") == [text]


def test_without_a_sure_header_every_passage_has_the_first_row(passages):
    found = passages("html", html([["Size", "10", "20"], *[["bolt", "", "5"]] * 200]))
    assert len(found) > 3 and all(text.startswith("Size | 10 | 20\nbolt | – | 5") for text in found)


def test_a_value_beyond_the_last_heading_is_kept_and_shifts_no_name(passages):
    assert "Question | Answer\na | b | c" in passages("csv", "Question,Answer\nx,y\np,q\na,b,c\n")


def test_justified_prose_in_a_pdf_is_no_table(passages):
    lines = [
        "Lift   rises   with   speed",
        "and the wing bends upward as",
        "the   load   grows   now",
    ]
    assert " | " not in passages("pdf", pdf("\n".join(lines)))[0]

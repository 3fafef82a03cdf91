"""Every value stays with its column's name, in each format that has tables."""

import io
import random
import re

import pytest

from myriad_toolkit.knowledge.chunking import PASSAGE_TOKENS, estimated_tokens
from tests.toolkit.knowledge.documents import pdf, rezipped, word, write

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


def ruled(rows, bar="  ", rule="  "):
    """As in reStructuredText, or in what a database prints."""
    lines = [bar.join(cell.ljust(10) for cell in row) for row in rows]
    return "\n".join([lines[0], rule.join(["=" * 10] * len(rows[0])), *lines[1:]])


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
    "rst": ruled,
    "txt": lambda rows: ruled(rows, "|", "+").replace("=", "-"),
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
        (
            "<tr><th>City<th>Fee<tr><th>All<th>3<tr><td>Oslo<td>1",
            "City: All | Fee: 3\nCity: Oslo | Fee: 1",
        ),
        ("<tr><th>City<th>Fee<tr><th>North<td><tr><td>Oslo<td>1", "North | City: Oslo | Fee: 1"),
        (
            "<tr><th>City<th>Fee<tr><td>Oslo<td>1<tr><th>Car<th>Km<tr><td>Van<td>2",
            "City: Oslo | Fee: 1\nCar: Van | Km: 2",
        ),
        (
            "<tr><th>CPU<td>x86<th>OS<td>BSD<tr><th>Bus<td>PCI<th>Disk<td>SSD",
            "CPU | x86 | OS | BSD\nBus | PCI | Disk | SSD",
        ),
        (
            "<tr><td rowspan=2>N<td>a<td>b<tr><td>c<td>d<tr><td>S<td>e<td>f",
            "N | a | b\nN | c | d\nS | e | f",
        ),
        (
            "<tr><th colspan=2>Site<th>Air<tr><td>N<td>a<td>b<tr><td>S<td>c<td>d",
            "Site: N | Site: a | Air: b\nSite: S | Site: c | Air: d",
        ),
    ],
    ids=[
        *("header of two rows", "names down the side", "no header", "years", "nested"),
        *("totals first", "subheading", "second header", "pairs", "merged data", "wide heading"),
    ],
)
def test_a_header_is_taken_only_where_there_is_one(passages, table, text):
    assert passages("html", f"<table>{table}</table>") == [text]


def test_a_cell_says_what_a_reader_sees_in_it(passages):
    cells = ["<img alt=yes>", "190<sup>1</sup>", "<del>9</del>8", "<span hidden>00</span>7"]
    assert passages("html", html([list("ABCD"), cells])) == ["A: yes | B: 190^1 | C: 8 | D: 7"]


def test_a_tick_and_a_raised_digit_in_word_keep_their_meaning(passages):
    tick = b'<w:sym w:font="Wingdings" w:char="F0FC"/>'
    raised = (
        b'<w:t>190</w:t></w:r><w:r><w:rPr><w:vertAlign w:val="superscript"/></w:rPr><w:t>1</w:t>'
    )
    content = rezipped(
        word([["Plan", "Audit", "Fee"], ["Pro", "TICK", "FEE"]]),
        "word/document.xml",
        lambda xml: xml.replace(b"<w:t>TICK</w:t>", tick).replace(b"<w:t>FEE</w:t>", raised),
    )
    assert passages("docx", content) == ["Plan: Pro | Audit: ✓ | Fee: 190^1"]


@pytest.mark.parametrize(
    ("content", "row"),
    [
        (",City,Hotel\n0,Oslo,190\n1,Rome,120\n", "0\nCity: Oslo\nHotel: 190"),
        (",Hotel\nOslo,190\nRome,120\n", "Oslo\nHotel: 190"),
        ("City;Hotel\nOslo;190,50\nRome;120,00\n", "City: Oslo\nHotel: 190,50"),
        ("Q\tA\nx, y, z\tb, c\nk, l, m\td, e\n", "Q: x, y, z\nA: b, c"),
        ("Made:,today,\nCity,Hotel,Note\nOslo,190,\nRome,120,\n", "City: Oslo\nHotel: 190"),
        (",A,,B,\nCity,x,y,x,y\nOslo,1,2,3,4\n", "City: Oslo\nA x: 1\nA y: 2\nB x: 3\nB y: 4"),
        ("Oslo,190,47\nRome,120,40\n", "Oslo | 190 | 47\nRome | 120 | 40"),
    ],
    ids=["index", "corner", "decimal commas", "tabs", "label", "two rows", "no header"],
)
def test_a_csvs_header_and_delimiter_are_never_taken_from_its_values(passages, content, row):
    assert row in passages("csv", content)


def test_a_table_in_a_list_keeps_its_columns(passages):
    assert passages("md", "1. | A | B |\n   |---|---|\n   | 3 | 4 |\n") == ["A: 3 | B: 4"]


def test_a_grid_in_text_joins_the_lines_of_a_cell_and_leaves_other_text_alone(passages):
    grid = "+---+-----+\n| A | B   |\n+===+=====+\n| 1 | two |\n|   | too |\n+---+-----+"
    other = "Title\n-----\nText | more\n\nOne two\n--- --\nruns across"
    assert passages("rst", f"{other}\n\n{grid}\n") == [f"{other}\n\nA: 1 | B: two too"]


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

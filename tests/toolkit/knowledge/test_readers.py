import json
import random

import pytest

from myriad_toolkit.knowledge.indexer_process import ReadReport, passages_of
from myriad_toolkit.knowledge.sections import Unreadable
from tests.toolkit.knowledge.documents import pdf, rezipped, with_note, word

CHINESE = "# 退款政策\n\n顾客在收到商品 7 天内可以申请退款。\n"
BODY = "word/document.xml"


def read(name, content, report=None):
    content = content.encode() if isinstance(content, str) else content
    return [(each.place, each.text) for each in passages_of(name, content, report or ReadReport())]


def claiming(archive, size_bytes):
    """With that as the unpacked size of its last part."""
    at = archive.rindex(b"PK\x01\x02") + 24
    return archive[:at] + size_bytes.to_bytes(4, "little") + archive[at + 4 :]


def test_markdown_follows_its_headings_but_not_comments_in_code():
    text = (
        "---\ntitle: Handbook\n---\n# Leave\n\n## Sick days\n\nTell us.\n\n"
        "```sh\n# not a heading\n```\n\nHolidays\n--------\nThirty days.\n\n# Pay\n"
    )
    assert read("a.md", text) == [
        ("Handbook > Leave > Sick days", "Sick days\n\nTell us.\n\n```sh\n# not a heading\n```"),
        ("Handbook > Leave > Holidays", "Holidays\n\nThirty days."),
        ("Handbook > Pay", "Pay"),
    ]


def test_html_gives_what_a_reader_sees():
    page = """<html><head><title>Shop</title><style>p {color: red}</style></head><body>
      <nav><a href=/>Home</a><nav>More</nav>Cart</nav><H1>Re<b>turns</b><a>¶</a></H1>
      <p>Fish &amp;
      chips<script>alert("<p>x")</script><p>Un<![odd]>closed<ul><li>one<li>two</ul>
      <h2>Fees</h2><table><tr><th>Size<th>Fee<tr><td>Large<td>9</table><pre>a\n  b</pre>"""
    assert read("a.HTML", page) == [
        ("Shop > Returns", "Returns\n\nFish & chips\n\nUnclosed\n\none\ntwo"),
        ("Shop > Returns > Fees", "Fees\n\nSize: Large | Fee: 9\n\na\n  b"),
    ]


@pytest.mark.parametrize("password", [None, ""])
def test_a_pdf_is_read_by_pages_unless_it_needs_a_password(password):
    content = pdf("Two\nlines", None, "", "The end", password=password)
    passages = read("a.pdf", content, report := ReadReport())
    assert passages == [("page 1", "Two\nlines"), ("page 4", "The end")]
    assert "1 of its 4 pages, which have pictures and no text: 2." in report.notices[0]


def test_word_gives_headings_tables_and_tracked_insertions():
    content = word((1, "Prices"), "PLAIN", [["Size", "Fee"], ["大号", "9"]], (2, "Tax"), "None.")
    tracked = b"<w:ins><w:r><w:t>New</w:t></w:r></w:ins><w:del><w:delText>Old</w:delText></w:del>"
    content = rezipped(content, BODY, lambda x: x.replace(b"<w:r><w:t>PLAIN</w:t></w:r>", tracked))
    assert read("a.docx", content) == [
        ("Prices", "Prices\n\nNew\n\nSize: 大号 | Fee: 9"),
        ("Prices > Tax", "Tax\n\nNone."),
    ]


@pytest.mark.parametrize("kind", ["footnote", "endnote"])
def test_a_note_in_word_stays_with_its_sentence(kind):
    content = with_note(word("Take the train.", "Or walk."), kind, "Taxis need approval.")
    assert read("a.docx", content) == [("", "Take the train. [Taxis need approval.]\n\nOr walk.")]


@pytest.mark.parametrize("separator", ",;\t|")
def test_each_row_of_a_table_is_a_passage(separator):
    text = 'Our FAQ\n\nID,Question,Answer\n7,Lost card?,"Call\nus"\n,,\n8,Fees?,\n9,A,B\n'
    assert read("a.csv", text.replace(",", separator)) == [
        ("", "Our FAQ"),
        ("row 4, id 7", "ID: 7\nQuestion: Lost card?\nAnswer: Call\nus"),
        ("row 7, id 8", "ID: 8\nQuestion: Fees?"),
        ("row 8, id 9", "ID: 9\nQuestion: A\nAnswer: B"),
    ]


def test_jsonl_keeps_nested_values_and_numbers_as_written():
    text = '{"a": {"b": [1.50, true]}, "c": null}\n\n"just \\ud800text"\n'
    assert read("a.jsonl", text) == [("row 1", "a.b: 1.50\na.b: true"), ("row 3", "just  text")]


@pytest.mark.parametrize("text", ['[\n {"a": 1},\n {"a": 2}\n]', '# Ours\n{"a": 1}\n{"a": 2}\n```'])
def test_jsonl_may_be_an_array_or_have_remarks(text):
    assert [text for _, text in read("a.jsonl", text)] == ["a: 1", "a: 2"]


def test_a_logs_colours_do_not_stick_to_its_words():
    assert read("a.txt", "\x1b[1;31mFailed\x1b[0m") == [("", "Failed")]


def test_every_part_of_a_long_row_keeps_its_title():
    row = json.dumps({"title": "Wings", "text": "Lift rises with speed. " * 200})
    passages = list(passages_of("a.jsonl", row.encode(), ReadReport()))
    assert len(passages) > 3
    assert {(each.place, each.context) for each in passages} == {("row 1", "Wings")}


@pytest.mark.parametrize(
    "encoding", ["utf-8-sig", "gb18030", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
)
def test_chinese_reads_the_same_in_any_encoding(encoding):
    assert read("a.md", CHINESE.replace("\n", "\r\n").encode(encoding)) == read("a.md", CHINESE)


@pytest.mark.parametrize(
    ("name", "make", "cause"),
    [
        ("a.pdf", lambda: b"<html>Not found</html>", "not a PDF"),
        ("a.pdf", lambda: pdf("Text")[:200], "Broken"),
        ("a.pdf", lambda: pdf("Text", password="secret"), "Encrypted"),
        ("a.pdf", lambda: pdf(None, None), "Scanned"),
        ("a.docx", lambda: word("Text")[:5000], "Broken"),
        ("a.docx", lambda: rezipped(word("Text"), BODY, lambda xml: xml[:-40]), "Broken"),
        ("a.docx", lambda: claiming(word("Text"), 201 * 10**6), "Unpacks"),
        ("a.docx", lambda: b"\xd0\xcf\x11\xe0" + "EncryptedPackage".encode("utf-16-le"), "Encry"),
        ("a.doc", lambda: b"\xd0\xcf\x11\xe0" + bytes(500), "old format"),
        ("a.csv", lambda: 'a,b\n1,2\n3,"open\n4,5\n', "line 3: a quote"),
        ("a.jsonl", lambda: '{"a": 1}\n{"a": \n', "line 2 is not JSON"),
        ("a.jsonl", lambda: "[" * 100_000, "Broken"),
        ("a.txt", lambda: random.Random(0).randbytes(5000), "Not a text file"),
        ("a.jsonl", lambda: '"é"\n"it'.encode() + b'\x92s"', "Line 2 has the byte 0x92"),
    ],
)
def test_an_unreadable_document_gives_its_cause(name, make, cause):
    with pytest.raises(Unreadable, match=cause):
        read(name, make())


@pytest.mark.parametrize("suffix", ["md", "txt", "html", "pdf", "docx", "csv", "jsonl"])
def test_an_empty_file_has_no_passages(suffix):
    assert read(f"a.{suffix}", b"") == []

import random

import pytest

from myriad import InvalidInput
from myriad.files import text as text_files
from myriad.files.text import read_text, using_encoding

LEGACY = {
    "cp949": "배송이 언제 오나요?,배송\n환불하고 싶어요,환불\n",
    "cp1251": "Где моя посылка?,доставка\nХочу вернуть товар,возврат\n",
    "cp932": "荷物はどこですか,配送\n返品したいです,返品\n",
    "cp1250": "Gdzie jest moja przesyłka?,dostawa\nChcę zwrócić,zwrot\n",
    "gb18030": "我的包裹在哪里,配送\n我要退货,退货\n",
    "cp1252": "I can’t log in,account\nWhere’s my parcel?,delivery\n",
}


@pytest.fixture(params=["held", "streamed"])
def read(request, tmp_path, monkeypatch):
    if request.param == "streamed":
        monkeypatch.setattr(text_files, "_HELD_IN_MEMORY_BYTES", 0)

    def run(raw):
        (tmp_path / "file").write_bytes(raw)
        return read_text(tmp_path / "file", 10**7)

    return run


@pytest.mark.parametrize("encoding", LEGACY)
@pytest.mark.parametrize("rows_before", [0, 150_000])
def test_a_legacy_encoding_is_read_and_named(read, caplog, encoding, rows_before):
    text = "text,label\n" + "plain,row\n" * rows_before + LEGACY[encoding]
    assert read(text.encode(encoding)) == text
    assert f"read as {encoding}" in caplog.text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_unicode_is_read_in_silence_whatever_encoding_is_given(read, caplog, encoding):
    with using_encoding("cp1251"):
        assert read("Où?,7\r\n退货,8\r\x1a".encode(encoding)) == "Où?,7\n退货,8\n"
    assert not caplog.text


@pytest.mark.parametrize("text", ["a +ZeVnLIqe- b", "\x1b[31mFailed\x1b[0m", "%PDF- é", ""])
def test_utf8_that_resembles_something_else_stays_itself(read, text):
    assert read(text.encode()) == text


def test_a_bad_byte_in_json_is_refused_with_its_line_wherever_it_is(read, monkeypatch):
    monkeypatch.setattr(text_files, "_CHUNK", 64)
    draw = random.Random(3)
    for _ in range(30):
        lines = [f'{{"text": "{"é退" * draw.randrange(9)}"}}'.encode() for _ in range(20)]
        lines[bad := draw.randrange(20)] = b'{"text": "it\x92s"}'
        with pytest.raises(InvalidInput, match=f"line {bad + 1} has the byte 0x92"):
            read(draw.choice([b"\n", b"\r\n"]).join(lines))


def test_giving_utf8_finds_the_stray_byte_in_other_text(read):
    with using_encoding("utf8"), pytest.raises(InvalidInput, match="line 3 has the byte 0x92"):
        read("# Congés\n\nIt".encode() + b"\x92s final.\n")


def test_what_is_not_text_is_refused(read):
    with pytest.raises(InvalidInput, match="not a text file"):
        read(random.Random(0).randbytes(5000))
    with pytest.raises(InvalidInput, match="line 2 has a NUL"):
        read(b"text,label\nlate\0,delivery\n")

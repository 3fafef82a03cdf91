import pytest

from myriad.errors import InvalidInput
from myriad.files.tables import read_table


@pytest.fixture
def table(tmp_path):
    def read(text, encoding="utf-8", expected=("name", "time_us", "count"), **options):
        path = tmp_path / "t.csv"
        path.write_bytes(text.encode(encoding))
        return read_table(path, expected, **options)

    return read


def values(table):
    return [(row.text("name"), row.number("time_us"), row.integer("count")) for row in table]


@pytest.mark.parametrize(
    "text",
    [
        "name,time_us,count\na,1.5,1024\nb,1.234,2",
        "\ufeffName,Time (µs),COUNT\r\na,1.5,1024\r\nb,1.234,2\r\n",
        "sep=;\nname;timeUs;count\na;1,5;1.024\nb;1,234;2\n",
        'Runs, by name\n\n,,\nname,time us,count,\n\na, 1.5 ,"1,024",\n,,\nb,1.234,2.0,\n',
        "# exported\ncount\tname\ttime-us\n1 024\ta\t1.5\ncount\tname\ttime-us\n2\tb\t1234e-3\n",
        "name|time_us|count|note\na|1.5|1.024E+03|x, y; z\nb|1.234|2\n",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_files_as_people_save_them_read_alike(table, text, encoding):
    text = text.removeprefix("\ufeff") if encoding == "utf-16" else text
    assert values(table(text, encoding)) == [("a", 1.5, 1024), ("b", 1.234, 2)]


def test_a_header_is_found_with_no_names_to_go_by(table):
    assert table("My runs\nx;y;z\n1;2;3\n4;5;6\n", expected=()).columns == ("x", "y", "z")


def test_quotes_may_be_padded_and_between_tabs_may_be_plain_text(table):
    assert [row.text("name") for row in table('name,count\n "a, b" ,1\n')] == ["a, b"]
    assert [row.text("name") for row in table('name\tcount\n"A" team\t1\n')] == ['"A" team']


def test_a_lone_column_has_no_comments(table):
    assert [row.text("name") for row in table("# mine\nname\n#1 of two\n")] == ["#1 of two"]


def test_aliases_give_way_to_the_real_name(table):
    aliases = {"count": ("gpus",)}
    assert [row.integer("count") for row in table("GPUs\n8\n", aliases=aliases)] == [8]
    assert [row.integer("count") for row in table("gpus,count\n8,9\n", aliases=aliases)] == [9]


def test_empty_cells_and_absent_columns_are_none(table):
    (row,) = table("name,count,ok\na,N/A,Yes\n")
    assert (row.optional_integer("count"), row.optional_number("time_us")) == (None, None)
    assert row.optional_flag("ok") is True
    assert row.without({"name"}).optional_text("name") is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n\n", "empty"),
        ("name,time_us,cuont\n", "line 1: no column is named count. Did you mean 'cuont'"),
        ("name,time_us,count,Count\n", "two columns are 'count'"),
        ('name,time_us,count\n"a\nb",1,1\n\nc,fast,1', "line 5, column time_us: 'fast' is not"),
        ("name,time_us,count\na,inf,1", "not a number"),
        ("name,time_us,count\na,1e999,1", "not a number"),
        ("name,time_us,count\na,1,1.5", "not a whole number"),
        ("name,time_us,count\na,1", "line 2, column count: a value is needed"),
        ("name,time_us,count\na,1,5,2", "4 cells under 3 headings"),
        ("name;time_us;count\na;1,234;2", "could be 1234 or 1.234"),
        ('name,time_us,count\n"a,1,1\nb,2,2', "line 2: a quote opens here"),
        pytest.param("name" + ",x" * 16_384, "limit of 16,384 columns", id="wide"),
    ],
)
def test_what_cannot_be_read_is_refused_by_line(table, text, message):
    with pytest.raises(InvalidInput, match=message):
        opened = table(text)
        opened.require("name", "time_us", "count")
        values(opened)


def test_a_file_past_the_limit_is_refused(table):
    with pytest.raises(InvalidInput, match="limit"):
        table("name\n" * 100, max_bytes=100)
    assert table("name\n", max_bytes=2**60).columns == ("name",), "a limit reserves no memory"


def test_rows_keep_their_lines_across_chunks(table):
    rows = table("name,count\n" + "".join(f"{'x' * 100},{line}\n" for line in range(2, 25_000)))
    assert all(row.integer("count") == row.line for row in rows)

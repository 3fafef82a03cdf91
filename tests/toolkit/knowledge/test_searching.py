import asyncio
import math
import random

import pytest

from myriad import AsyncClient
from myriad.errors import InvalidInput, MyriadError, NotFound, Overloaded, Unavailable
from myriad_toolkit.knowledge import base_file, ranking
from myriad_toolkit.knowledge.base_file import DocumentVersion, NewPassage
from myriad_toolkit.knowledge.block_cache import BlockCache, PassageBlock
from myriad_toolkit.knowledge.terms import postings, query_weights
from tests.toolkit.knowledge.documents import write

FILES = {
    "cars.md": "A car needs its tyres checked.",
    "money.md": "We refund payments at the Café within 7 days. Error E4012 means a late claim.",
    "desk.md": "The IT desk is up-\nstairs, and is self-\nservice.",
    "hamlet.txt": "To be or not to be",
    "tuikuan.md": "顾客可以申请退\n款。使用GPU训练需要配额。",
    "decoy.md": "退出。款式。退回。款项。",
}


@pytest.fixture
def docs(tmp_path):
    return write(tmp_path / "docs", FILES)


def best(knowledge, query):
    return knowledge.search("kb", query)[0].source.removeprefix("docs/")


@pytest.mark.parametrize("embedder", [None, "bag"])
def test_keywords_in_english_and_chinese(knowledge, docs, embedder):
    knowledge.add("kb", docs, embedder=embedder, vectors=bool(embedder))
    expected = {
        "money.md": ["REFUNDED payment", "e4012", "Ｅ４０１２"],
        "hamlet.txt": ["to be or not to be"],
        "tuikuan.md": ["退款", "额", "GPU 配额", "gpu训练", "请问如何申请退款？"],
    }
    if not embedder:
        expected |= {"desk.md": ["where is IT", "upstairs", "service"], "cars.md": ["checking"]}
        expected["money.md"] += ["cafe", "money"]
    for source, queries in expected.items():
        assert {query: best(knowledge, query) for query in queries} == dict.fromkeys(
            queries, source
        )


def test_vectors_find_what_keywords_cannot(knowledge, docs):
    knowledge.add("kb", docs, vectors=False)
    nothing = knowledge.search("kb", "automobile")
    assert (nothing, "no vectors" in nothing.notice) == ([], True)
    assert knowledge.add("kb", docs, embedder="bag").embedded == len(FILES)
    passages = knowledge.search("kb", "automobile", 100)
    assert (passages[0].source, passages.notice) == ("docs/cars.md", "")
    scores = [passage.score for passage in passages]
    assert scores == sorted(scores, reverse=True)


def test_without_vectors_no_embedder_is_fetched(knowledge, docs):
    stages = set()
    added = knowledge.add("kb", docs, vectors=False, on_stage=lambda stage, *_: stages.add(stage))
    assert (len(added.added), added.embedded, stages) == (len(FILES), 0, {"reading"})


def test_an_embedder_that_knows_no_chinese_does_not_bury_a_match(knowledge, tmp_path):
    files = {f"{number}.md": f"申请办理第{number}项" for number in range(80)}
    files["right.md"] = "申请退款 is what we call getting your money back"
    knowledge.add("kb", write(tmp_path / "docs", files), embedder="bag")
    assert best(knowledge, "申请退款") == "right.md"


def test_a_query_is_only_text(knowledge, docs):
    knowledge.add("kb", docs, embedder="bag")
    for odd in ('"', "* AND (", "NEAR(a b", "a:b ^-", "'; DROP TABLE passages; --", "\0\udcff"):
        assert best(knowledge, f"{odd} refund payments late claim") == "money.md"
    assert best(knowledge, "refund " * 1_000_000) == "money.md"
    assert knowledge.search("kb", " ") == knowledge.search("kb", '"*') == []
    for limit in (-1, 101):
        with pytest.raises(InvalidInput, match="limit"):
            knowledge.search("kb", "refund", limit)


def test_the_asyncio_client(site, knowledge, docs):
    async def use():
        async with AsyncClient(site.address, "default-user") as client:
            await client.knowledge.add("kb", [docs], embedder="bag")
            with pytest.raises(NotFound, match="Did you mean 'kb'"):
                await client.knowledge.search("kbb", "refund")
            return await asyncio.gather(
                *(client.knowledge.search("kb", "car", 1) for _ in range(9))
            )

    assert {passages[0].source for passages in asyncio.run(use())} == {"docs/cars.md"}


@pytest.mark.parametrize(
    ("trouble", "notice"),
    [
        ({"is_served": False}, "bag is not served"),
        ({"is_ready": False}, "No replica of bag"),
        ({"version": "bag@2"}, "from bag@1, and bag is now bag@2"),
        ({"dimensions": 8}, "another model"),
        ({"failures": [Overloaded("The queue is full.")]}, "queue is full"),
    ],
)
def test_without_its_embedder_a_search_uses_keywords_and_says_so(
    site, knowledge, docs, trouble, notice
):
    knowledge.add("kb", docs, embedder="bag")
    vars(site.gateway).update(trouble)
    passages = knowledge.search("kb", "refund automobile")
    assert [passage.source for passage in passages] == ["docs/money.md"]
    assert "keywords only" in passages.notice and notice in passages.notice
    site.gateway.reset()
    assert not knowledge.search("kb", "refund").notice


def test_a_provider_that_is_down_is_not_asked_at_every_search(site, knowledge, docs, monkeypatch):
    monkeypatch.setattr("myriad_toolkit.knowledge.vectors._REST_S", 3600)
    knowledge.add("kb", docs, embedder="bag")
    site.gateway.failures = [Unavailable("No answer.")] * 1000
    assert "keywords only" in knowledge.search("kb", "refund").notice
    site.gateway.failures = []
    assert "keywords only" in knowledge.search("kb", "refund").notice
    knowledge.add("kb", write(docs, {"new.md": "More"}))
    assert not knowledge.search("kb", "refund").notice


def test_a_new_version_of_the_embedder_replaces_every_vector(site, knowledge, docs):
    knowledge.add("kb", docs, embedder="bag")
    knowledge.search("kb", "car")
    site.gateway.version, site.gateway.dimensions = "bag@2", 64
    again = knowledge.add("kb", docs)
    assert (again.embedded, again.base.embedder_version) == (len(FILES), "bag@2")
    assert "bag@2 replaced bag@1" in again.notice
    assert best(knowledge, "automobile") == "cars.md"


def test_a_failed_embedding_keeps_the_keywords_and_a_later_add_goes_on(site, knowledge, tmp_path):
    docs = write(tmp_path / "docs", {"a.csv": "n\n" + "".join(f"item{n}\n" for n in range(100))})
    site.gateway.failures = [*[None] * 5, *[MyriadError("The model fell over.")] * 3]
    with pytest.raises(MyriadError, match=r"indexed for keywords.*fell over"):
        knowledge.add("kb", docs, embedder="bag")
    site.gateway.failures = []
    passages = knowledge.search("kb", "item99")
    assert (passages[0].text, passages.notice[:18]) == ("n: item99", "36 of 100 passages")
    site.gateway.failures = [Overloaded("Slow down.")]
    assert knowledge.add("kb", docs).embedded == 36


def test_scores_across_blocks_are_those_of_plain_bm25():
    rng, words = random.Random(0), [f"w{number}" for number in range(30)]
    texts = [rng.choices(words, range(30, 0, -1), k=rng.randint(1, 40)) for _ in range(200)]
    rows = [(number, postings("", "", " ".join(text)), None) for number, text in enumerate(texts)]
    asked, mean = ["w0", "w7", "w29"], sum(map(len, texts)) / len(texts)
    having = {word: sum(word in text for text in texts) for word in asked}

    def plain(text):
        return sum(
            math.log(1 + (200 - having[word] + 0.5) / (having[word] + 0.5))
            * text.count(word)
            / (text.count(word) + 1.2 * (0.25 + 0.75 * len(text) / mean))
            for word in asked
        )

    blocks = [PassageBlock(rows[:7]), PassageBlock(rows[7:150]), PassageBlock(rows[150:])]
    ranked = ranking.rank(blocks, ranking.Query(query_weights(" ".join(asked))), None).best
    expected = sorted(map(plain, texts), reverse=True)[:100]
    assert [plain(texts[number]) for number, _ in ranked] == pytest.approx(expected)


def test_the_cache_reads_only_changed_blocks_and_keeps_within_its_size(tmp_path):
    base_file.create(path := tmp_path / "a.db")

    def put(source, count):
        with base_file.transaction(path, writes=True) as file:
            passages = [NewPassage("", "", "text", postings("", "", "text"))] * count
            file.replace_passages(
                file.record_version(DocumentVersion(source, "", "", 0), ""), passages
            )

    def blocks(cache):
        with base_file.transaction(path) as file:
            return list(cache.blocks(path, file))

    put("large", 2 * base_file.BLOCK_PASSAGES)
    before = blocks(cache := BlockCache())
    put("small", 1)
    assert [old is new for old, new in zip(before, blocks(cache), strict=True)] == [1, 1, 0]
    small = BlockCache(before[1].size_bytes)
    assert sum(len(block.ids) for block in blocks(small)) == 2 * base_file.BLOCK_PASSAGES + 1
    assert small._held.currsize <= before[1].size_bytes


def test_vectors_are_refused_once_the_storage_is_full(knowledge, site, docs, monkeypatch):
    knowledge.add("kb", docs, vectors=False)
    with monkeypatch.context() as patch, pytest.raises(Overloaded, match="its `storage`"):
        patch.setattr(site, "room_bytes", 10)
        knowledge.add("kb", docs, embedder="bag")
    assert sum("tyres" in text for _, text in site.gateway.heard) == 1, "it was asked again"
    assert knowledge.get("kb").embedded_passages == 0
    knowledge.add("kb", docs, embedder="bag")
    assert knowledge.get("kb").embedded_passages == len(FILES)

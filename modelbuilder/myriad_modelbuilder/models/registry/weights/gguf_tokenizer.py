"""A tokenizer in GGUF's terms. It is taken as transformers builds it, since tuning used that."""

import json
import re
from collections.abc import Sequence
from typing import Any

from gguf import GGUFWriter, TokenType

from myriad_modelbuilder.models.registry.chat_template import ensure_chat_template
from myriad_modelbuilder.models.registry.exports import no_gguf

_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|DIGITS| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_LLAMA3_WORDS = _WORDS.replace("DIGITS", r"\p{N}{1,3}")
# llama.cpp has its pre-tokenizers built in, by name. These are their steps, and whether a word
# that is in the vocabulary skips the merges.
_PRE_TOKENIZERS = {
    (("gpt-2",), False): "gpt-2",
    (("digits", "gpt-2"), False): "smollm",
    ((_LLAMA3_WORDS,), True): "llama-bpe",
    ((_LLAMA3_WORDS,), False): "dbrx",
    ((_WORDS.replace("DIGITS", r"\p{N}"),), False): "qwen2",
}
_BYTE = re.compile(r"<0x[0-9A-F]{2}>")


def add_tokenizer(writer: GGUFWriter, tokenizer: Any, vocab_size: int, ends: Sequence[int]) -> None:
    """`ends` are the tokens that end a reply."""
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise no_gguf("it has no tokenizer.json")
    spec = json.loads(tokenizer.backend_tokenizer.to_str())
    if spec["model"]["type"] != "BPE":
        raise no_gguf(f"its tokenizer is {spec['model']['type']}, and not BPE")
    ensure_chat_template(tokenizer)
    question = [{"role": "user", "content": "Hello"}]
    prompt = tokenizer.apply_chat_template(question, add_generation_prompt=True, tokenize=False)
    tokens, types = _vocabulary(spec, vocab_size)
    writer.add_token_list(tokens)
    writer.add_token_types(types)
    if spec["model"]["byte_fallback"]:
        _add_sentencepiece(writer, spec, tokens, prompt)
    else:
        _add_byte_level(writer, spec)
    # llama.cpp would put the opening token before a chat too, even if the template has none.
    opens = tokenizer.bos_token and prompt.startswith(tokenizer.bos_token)
    writer.add_add_bos_token(bool(opens) and tokenizer.encode("a")[0] == tokenizer.bos_token_id)
    writer.add_add_eos_token(False)
    if not ends:
        raise no_gguf("no token ends its replies")
    writer.add_bos_token_id(ends[0] if tokenizer.bos_token_id is None else tokenizer.bos_token_id)
    adders = writer.add_eos_token_id, writer.add_eot_token_id, writer.add_eom_token_id
    for add, token in zip(adders, ends, strict=False):
        add(token)
    templates = tokenizer.chat_template
    named = templates.items() if isinstance(templates, dict) else [("default", templates)]
    writer.add_chat_template([{"name": name, "template": text} for name, text in named])


def _vocabulary(spec: dict[str, Any], size: int) -> tuple[list[str], list[TokenType]]:
    """Models often have more rows than tokens, to make a round number."""
    tokens, types = [f"[PAD{n}]" for n in range(size)], [TokenType.UNUSED] * size
    entries = [
        (number, text, TokenType.BYTE if _BYTE.fullmatch(text) else TokenType.NORMAL)
        for text, number in spec["model"]["vocab"].items()
    ]
    entries += [
        (
            each["id"],
            each["content"],
            TokenType.CONTROL if each["special"] else TokenType.USER_DEFINED,
        )
        for each in spec["added_tokens"]
    ]
    for number, text, kind in entries:
        if number >= size:
            raise no_gguf("its tokenizer has more tokens than its embeddings")
        tokens[number], types[number] = text, kind
    return tokens, types


def _add_byte_level(writer: GGUFWriter, spec: dict[str, Any]) -> None:
    pre = spec["pre_tokenizer"] or {"type": "none"}
    steps = pre.get("pretokenizers", [pre])
    splits = tuple(filter(None, map(_split_of, steps)))
    name = _PRE_TOKENIZERS.get((splits, spec["model"]["ignore_merges"]))
    # llama.cpp normalizes nothing, but nearly all text is in NFC already.
    normalizer = spec["normalizer"] or {"normalizers": []}
    plain = all(each["type"] == "NFC" for each in normalizer.get("normalizers", [normalizer]))
    if not (name and plain and steps[-1]["type"] == "ByteLevel"):
        raise no_gguf("its tokenizer splits words unlike GPT-2's, SmolLM's, Llama's or Qwen's")
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(name)
    writer.add_token_merges([" ".join(pair) for pair in spec["model"]["merges"]])


def _split_of(step: dict[str, Any]) -> str | None:
    match step:
        case {"type": "ByteLevel", "add_prefix_space": False}:
            return "gpt-2" if step["use_regex"] else None
        case {"type": "Digits", "individual_digits": True}:
            return "digits"
        case {"type": "Split", "behavior": "Isolated", "invert": False}:
            return str(step["pattern"].get("Regex"))
    return "unknown"


def _add_sentencepiece(
    writer: GGUFWriter, spec: dict[str, Any], tokens: Sequence[str], prompt: str
) -> None:
    pre = spec["pre_tokenizer"] or {}
    if pre.get("type") != "Metaspace" or pre["split"] or spec["normalizer"]:
        raise no_gguf("its tokenizer treats spaces unlike Llama 2's")
    # llama.cpp joins the pair whose result scores best, where transformers takes the first merge.
    merges = spec["model"]["merges"]
    ranks = {"".join(pair): rank for rank, pair in reversed(list(enumerate(merges)))}
    writer.add_tokenizer_model("llama")
    writer.add_tokenizer_pre("default")
    writer.add_token_scores([-float(ranks.get(token, len(merges))) for token in tokens])
    # It puts a space before all runs of text or none. With `first`, a chat that opens with a
    # special token has none.
    special_first = prompt.startswith(tuple(each["content"] for each in spec["added_tokens"]))
    scheme = pre["prepend_scheme"]
    writer.add_add_space_prefix(scheme == "always" or (scheme == "first" and not special_first))

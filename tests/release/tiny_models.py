"""Real models of a few kilobytes, with a tokenizer of their own, which a fixture can hold."""

TEMPLATE = (
    "{% for message in messages %}{{ message.role }}: {{ message.content }}<end>{% endfor %}"
    "{% if add_generation_prompt %}assistant: {% endif %}"
)
SMALL = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1}
SMALL |= {"num_attention_heads": 2, "max_position_embeddings": 512, "initializer_range": 0.3}


def save_chat_model(folder):
    from transformers import LlamaConfig, LlamaForCausalLM

    ids = {"bos_token_id": None, "eos_token_id": 0, "pad_token_id": 0}
    return _save(folder, LlamaForCausalLM, LlamaConfig, tie_word_embeddings=True, **ids)


def save_embedder(folder):
    from transformers import BertConfig, BertModel

    return _save(folder, BertModel, BertConfig)


def _save(folder, architecture, config, **fields):
    import torch
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    tokens = ["<end>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    by_bytes = Tokenizer(models.BPE({token: n for n, token in enumerate(tokens)}, merges=[]))
    by_bytes.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    by_bytes.decoder = decoders.ByteLevel()
    PreTrainedTokenizerFast(
        tokenizer_object=by_bytes, eos_token="<end>", pad_token="<end>", chat_template=TEMPLATE
    ).save_pretrained(folder)
    torch.manual_seed(0)
    architecture(config(vocab_size=len(tokens), **SMALL, **fields)).save_pretrained(folder)
    return folder

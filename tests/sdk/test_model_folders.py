import pickle
import zipfile

import pytest

from myriad import InvalidInput
from myriad.files.model_folders import check_model, choose_files, names_in
from tests.model_files import model_folder, write_json


def check(folder):
    return check_model({name: folder / name for name in choose_files(names_in(folder))})


def test_only_what_a_model_needs_is_chosen():
    needed = ["1_Pooling/config.json", "config.json", "model-00001-of-00002.safetensors"]
    others = ["onnx/model.onnx", "pytorch_model.bin", "runs/a/events", "modeling.py", ".env"]
    others += ["checkpoint-5/model.safetensors", "original/tokenizer.model", "trainer_state.json"]
    assert choose_files([*others, *needed]) == needed


@pytest.mark.parametrize(
    ("config", "task"),
    [
        ({"architectures": ["Ernie4_5ForCausalLM"]}, "chat"),
        ({"architectures": ["GPT2LMHeadModel"]}, "chat"),
        ({"architectures": ["BertModel"]}, "embedding"),
        ({"architectures": ["LlavaForConditionalGeneration"], "vision_config": {}}, "vision"),
        ({"architectures": ["T5ForConditionalGeneration"], "is_encoder_decoder": True}, None),
        ({"architectures": ["BertForSequenceClassification"]}, None),
        ({"architectures": None}, None),
    ],
)
def test_tasks(tmp_path, config, task):
    assert check(model_folder(tmp_path, **config)).task == task


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("config.json", {"auto_map": {"AutoModel": "a.B"}}, "remote code with `auto_map`"),
        ("config.json", {"text_config": {"auto_map": {"AutoConfig": "a.B"}}}, "remote code"),
        ("config.json", {"_attn_implementation_internal": "org/kernel"}, "remote code"),
        ("preprocessor_config.json", {"auto_map": {"AutoProcessor": "a.B"}}, "remote code"),
        ("config.json", {"transformers_weights": "../other.safetensors"}, "which is missing"),
        ("config.json", {"configuration_files": ["/a/config.1.json"]}, "names a path"),
        ("tokenizer_config.json", {"vocab": "/home/a/secret"}, "names a path with `vocab`"),
        ("tokenizer_config.json", {"merges_file": "token"}, "names a path"),
        ("tokenizer_config.json", {"init_inputs": ["/home/a/secret"]}, "names a path"),
        ("tokenizer_config.json", {"fast_tokenizer_files": ["../tokenizer.1.json"]}, "a path"),
        ("special_tokens_map.json", {"tokenizer_file": "/home/a/secret"}, "names a path"),
        ("processor_config.json", {"audio": {"tokenizer_name_or_path": "a/b"}}, "names a path"),
        ("config.json", [], "should hold a JSON object"),
        ("model.safetensors.index.json", {"weight_map": {"a": "../b"}}, "which is missing"),
        ("model.safetensors.index.json", {"weight_map": 3}, "lacks its usual fields"),
        ("modules.json", [{"path": "../pooling"}], "outside the model"),
        ("adapter_config.json", {"peft_type": "IA3"}, "only LORA"),
        ("adapter_config.json", {"peft_type": "LORA"}, "no adapter_model.safetensors"),
    ],
)
def test_refused_configs(tmp_path, name, content, message):
    write_json(model_folder(tmp_path) / name, content)
    with pytest.raises(InvalidInput, match=message):
        check(tmp_path)


PHI3 = {"model_type": "phi3", "architectures": ["Phi3ForCausalLM"]}
AUTO_MAP = {"auto_map": {"AutoConfig": "own.Config", "AutoTokenizer": "some/other"}}


@pytest.mark.parametrize(
    ("name", "content", "is_needed"),
    [
        ("config.json", PHI3, False),
        (
            "config.json",
            {"model_type": "ernie4_5", "architectures": ["Ernie4_5_ForCausalLM"]},
            False,
        ),
        ("config.json", {"model_type": "own", "architectures": ["Phi3ForCausalLM"]}, True),
        ("config.json", {"model_type": "bert", "architectures": ["OwnBertModel"]}, True),
        ("config.json", PHI3 | {"text_config": AUTO_MAP | {"model_type": "own"}}, True),
        ("tokenizer_config.json", {"tokenizer_class": "LlamaTokenizerFast"}, False),
        ("tokenizer_config.json", {"tokenizer_class": "OwnTokenizer"}, True),
        ("preprocessor_config.json", {"image_processor_type": "CLIPImageProcessor"}, False),
    ],
)
def test_an_auto_map_is_refused_only_where_transformers_needs_it(
    tmp_path, name, content, is_needed
):
    write_json(model_folder(tmp_path) / name, content | AUTO_MAP)
    if is_needed:
        with pytest.raises(InvalidInput, match="remote code with `auto_map`"):
            check(tmp_path)
    else:
        assert check(tmp_path).task == "chat"


def test_pickles_are_refused_under_any_name(tmp_path):
    weights = model_folder(tmp_path) / "model.safetensors"
    with zipfile.ZipFile(weights, "w") as archive:
        archive.writestr("data.pkl", pickle.dumps({}))
    with pytest.raises(InvalidInput, match="pickle archive"):
        check(tmp_path)
    weights.rename(tmp_path / "pytorch_model.bin")
    with pytest.raises(InvalidInput, match=r"only pytorch_model.bin.*save_pretrained"):
        check(tmp_path)


def test_incomplete_folders(tmp_path):
    weights = model_folder(tmp_path) / "model.safetensors"
    (tmp_path / "tokenizer.json").unlink()
    with pytest.raises(InvalidInput, match="no tokenizer"):
        check(tmp_path)
    weights.write_bytes(weights.read_bytes()[:-4])
    with pytest.raises(InvalidInput, match="describes 256 bytes, and 252 follow"):
        check(tmp_path)
    weights.write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(InvalidInput, match="git lfs pull"):
        check(tmp_path)


def test_a_path_that_loaders_replace_is_no_fault(tmp_path):
    stale = {"name_or_path": "a/b", "tokenizer_file": "/home/a/tokenizer.json", "vocab_file": None}
    folder = model_folder(tmp_path)
    write_json(folder / "tokenizer_config.json", stale | {"merges_file": "merges.txt"})
    assert check(folder).task == "chat"

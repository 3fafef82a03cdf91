"""The chat template of a model that has none, in tuning, serving and GGUF alike."""

from typing import Any

# A reply ends with its end-of-text token, so that tuning teaches it to stop.
FALLBACK_TEMPLATE = (
    "{{ bos_token or '' }}"
    "{% for message in messages %}"
    "{{ message['role'] | capitalize }}: {{ message['content'] }}"
    "{{ (eos_token or '') if message['role'] == 'assistant' else '' }}{{ '\\n' }}"
    "{% endfor %}"
    "{{ 'Assistant:' if add_generation_prompt else '' }}"
)


def ensure_chat_template(tokenizer: Any) -> None:
    if not tokenizer.chat_template:
        tokenizer.chat_template = FALLBACK_TEMPLATE

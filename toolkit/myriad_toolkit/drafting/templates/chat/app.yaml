name: chat
description: A conversation with a model.

blocks:
  answer:
    type: model
    # Anything that the gateway answers as, or a hub id or a folder to serve.
    model: HuggingFaceTB/SmolLM2-360M-Instruct
    instructions: You are a helpful assistant. Answer briefly.
    prompt: "{{ text }}"
    memory: 6  # Earlier turns that it sees.

# Answers questions from the knowledge base `docs`, and cites its passages.
name: ask
description: Answers questions about your documents.

blocks:
  passages:
    type: retrieve
    knowledge: docs
    query: "{{ text }}"
    limit: 3
    memory: 3  # Earlier turns, for a question such as "And when does it close?"
  answer:
    type: model
    model: HuggingFaceTB/SmolLM2-360M-Instruct
    prompt: "{{ text }}"
    sources: "{{ passages }}"
    memory: 3

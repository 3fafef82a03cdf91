name: ask
description: Answers questions about your documents.

blocks:
  passages:
    type: retrieve
    # Fill it first, with `myriad knowledge add`.
    knowledge: docs
    query: "{{ text }}"
    limit: 3
  answer:
    type: model
    model: HuggingFaceTB/SmolLM2-360M-Instruct
    prompt: "{{ text }}"
    sources: "{{ passages }}"  # It answers from these, and cites them.
    max_tokens: 150

name: review
description: Drafts a reply to a customer. A person approves those to complaints.

blocks:
  # These two run side by side, since neither names the other.
  kind:
    type: model
    model: HuggingFaceTB/SmolLM2-360M-Instruct
    instructions: Say whether the message is a complaint, a question or praise.
    prompt: "{{ text }}"
    returns: [complaint, question, praise]
  draft:
    type: model
    model: HuggingFaceTB/SmolLM2-360M-Instruct
    instructions: Write a short, polite reply to the customer.
    prompt: "{{ text }}"

  check:
    type: approval
    when: kind == 'complaint'
    question: Send this reply?
    details: "{{ draft }}"

  # A skipped or rejected block counts as false.
  reply:
    type: template
    when: kind != 'complaint' or check
    template: "{{ draft }}"

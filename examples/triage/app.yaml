name: triage
description: Sends a bank's support ticket to the right team, with a first reply.

blocks:
  intent:
    type: model
    model: banking  # From tune.yaml.
    prompt: "{{ text }}"
    returns:
      - automatic_top_up
      - exchange_rate
      - get_disposable_virtual_card
      - passcode_forgotten
      - pending_transfer
      - receiving_money
      - reverted_card_payment?
      - top_up_reverted
      - topping_up_by_card
      - transfer_into_account

  team:
    type: branch
    cases:
      security: intent == 'passcode_forgotten'
      disputes: intent in ['reverted_card_payment?', 'top_up_reverted', 'pending_transfer']
      cards: intent in ['get_disposable_virtual_card', 'topping_up_by_card']
    otherwise: accounts

  identity:
    type: approval
    when: team == 'security'
    question: Has the customer proved who they are?
    details: "{{ text }}"

  reply:
    type: template
    template: >-
      {% if identity %}We have sent you a link to set a new passcode.{%
      elif team == 'security' %}Please call us, so that we can check who you are.{%
      else %}Thank you. Our {{ team }} team will answer within a day.{% endif %}

output:
  intent: "{{ intent }}"
  team: "{{ team }}"
  reply: "{{ reply }}"

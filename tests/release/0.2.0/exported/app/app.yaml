name: signing

tools:
  own:
    python: tools.py
    env:
      WORD: ${WORD}
blocks:
  greeting:
    type: template
    template: "Dear {{ text }},"
  check:
    type: approval
    question: "Send {{ greeting }}?"
  signed:
    type: tool
    tool: sign
    after: [check]
    arguments:
      text: "{{ greeting }}"

name: review
prices: {scripted: {input_price: 10, output_price: 30}}
blocks:
  note_for_staff: {type: model, model: scripted, prompt: "INTERNAL fraud assessment of: {{ text }}"}
  draft: {type: model, model: scripted, prompt: "Reply to {{ text }}"}
  check: {type: approval, question: "Send this reply?", details: "{{ draft }}"}
  reply: {type: template, when: check, template: "{{ draft }}"}

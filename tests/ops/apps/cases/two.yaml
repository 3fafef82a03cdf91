name: two
blocks:
  p1: {type: retrieve, knowledge: docs, query: "parental leave", limit: 1}
  p2: {type: retrieve, knowledge: docs, query: "hotels travel", limit: 1}
  a1: {type: model, model: scripted, prompt: "{{ text }}", sources: "{{ p1 }}"}
  a2: {type: model, model: scripted, prompt: "{{ text }}", sources: "{{ p2 }}"}
  both: {type: template, template: "HR: {{ a1 }}\n\nTravel: {{ a2 }}"}

name: form
description: Order form
inputs: {customer_name: string, order_id: integer, urgent: boolean, "note?": string, items: [string]}
blocks:
  each: {type: map, over: "{{ items }}", blocks: {say: {type: model, model: scripted, prompt: "{{ item }}"}}}
  r: {type: template, template: {who: "{{ customer_name }}", id: "{{ order_id }}", urgent: "{{ urgent }}", said: "{{ each }}"}}

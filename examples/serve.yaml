name: chat
kind: serve
simulate: true
model: llama3-70b
chips: 8
replicas: 4
input_tokens: 2048
output_tokens: 256

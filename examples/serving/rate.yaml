# myriad plan rate.yaml --cluster cluster.yaml
name: chat
kind: serve
simulate: true
model: llama3-70b
precision: fp8
request_rate: 20
input_tokens: 2048
output_tokens: 256
target: {ttft: 2s, tpot: 10ms}

# myriad replay requests.csv --job autoscale.yaml --cluster cluster.yaml --start-up 10s
name: code
kind: serve
simulate: true
model: llama3-70b
pool: hopper
chips: 4
autoscale: {max_replicas: 32}
target: {ttft: 10s, share: 95%}

name: pretrain
kind: train
model: llama3-70b
chips: 256
global_batch: 1024
seq_len: 8192
steps: 1000

# Needs: myriad cluster allow-commands default
name: gpt
kind: train
model: config.json
chips: 2
global_batch: 16
seq_len: 64
steps: 200
# All that train.py cannot do is pinned. The planner chooses dp, micro_batch and recompute.
layout: {tp: 1, pp: 1, cp: 1, sharding: none}
checkpoint_interval: 10s
files: [train.py, config.json]
command: torchrun train.py
# Only to label its log, torch would ask DNS for each rank's name. Remove this to download anything.
env: {RES_OPTIONS: "attempts:0"}

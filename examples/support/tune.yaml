name: support
kind: finetune
model: HuggingFaceTB/SmolLM2-135M-Instruct
data: train.jsonl
eval_data: test.jsonl
cpus: 2

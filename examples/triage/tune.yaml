name: banking
kind: finetune
model: HuggingFaceTB/SmolLM2-135M-Instruct
data: banking10

# A real model, on the host's CPU or GPU. The client downloads it, and uploads it to the registry.
name: chat
kind: serve
model: HuggingFaceTB/SmolLM2-135M-Instruct
replicas: 2
concurrency: 8

name: cluster-assistant
description: Answers questions about your jobs, such as "why is my job waiting?"

tools:
  cluster:
    python: tools.py

agents:
  assistant:
    model: HuggingFaceTB/SmolLM2-360M-Instruct
    instructions: You answer questions about a compute cluster. Look things up, and answer briefly.
    tools: [cluster]
    must_use_tool: true
    # One look-up, then the answer. Given more steps, this model goes on to ask to cancel the job.
    max_steps: 2

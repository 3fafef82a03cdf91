name: agent
description: An agent with Python tools.

tools:
  helpers:
    # Deploying code needs the same permission as `kind: command`.
    python: tools.py

agents:
  assistant:
    model: HuggingFaceTB/SmolLM2-360M-Instruct
    instructions: Answer briefly. Use a tool where one fits.
    tools: [helpers]

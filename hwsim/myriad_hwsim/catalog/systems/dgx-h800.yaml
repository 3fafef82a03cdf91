name: dgx-h800
title: NVIDIA DGX H800
extends: dgx-h100
device_names: ["* H800"]
chip:
  name: H800 SXM
fabric:
  bandwidth:
    value: 400 GB/s
    direction: summed
    source: llm-cal
    note: the same source gives it an H100's arithmetic and memory
  links_per_chip: {value: 8, guess: links of 25 GB/s}
price_per_chip_hour: null

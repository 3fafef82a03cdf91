# The prices are examples. The catalogue has none for groq-lpx.
pools:
  - {name: hopper, system: dgx-h100, chips: 256, price_per_chip_hour: 2.5}
  - {name: lpu, system: groq-lpx, chips: 1024, price_per_chip_hour: 0.1}

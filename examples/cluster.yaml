pools:
  - {name: kunlun, system: kunlun-64, chips: 1024}
  - {name: hopper, system: dgx-h100, chips: 256, price_per_chip_hour: 2.5, pue: 1.3}
tenants:
  - {name: vision, quota: 512}
  - {name: speech, quota: {kunlun: 256, hopper: 64}, limit: 384}

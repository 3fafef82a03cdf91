name: helios-ring
title: "Helios wired as a ring, as the press described it; the product is switched"
extends: helios
basis: datasheet
fabric:
  kind: ring
  bandwidth:
    value: 1800 GB/s
    direction: one-way
    guess: "Helios's links, shared between two neighbours"
  latency: {value: 1 us, guess: one direct hop}

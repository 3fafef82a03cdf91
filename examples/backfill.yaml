# A four-node gang waits. One short job slips in ahead of it, and a longer one may not.
cluster: {pools: [{name: a, system: dgx-h100, chips: 32}]}
jobs:
  - {at: 0s, name: first, kind: gang, chips: 8, duration: 10m}
  - {at: 0s, name: second, kind: gang, chips: 24, duration: 40m}
  - {at: 1m, name: big, kind: gang, chips: 32, duration: 1h}
  - {at: 2m, name: long, kind: gang, chips: 8, duration: 2h}
  - {at: 3m, name: short, kind: gang, chips: 8, duration: 25m}

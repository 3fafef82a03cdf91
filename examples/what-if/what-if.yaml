title: What would shorten our queue?
trace: trace.csv
cluster: cluster.yaml
variants:
  - name: one more cabinet
    pools: [{name: main, add_cabinets: 1}]
  - name: quotas
    tenants: [{name: research, quota: 24}, {name: speech, quota: 32}, {name: vision, quota: 72}]
  - name: no backfill
    policy: {backfill: false}
  - name: B200
    pools: [{name: main, system: dgx-b200}]
    jobs: {speedup: 1.8}

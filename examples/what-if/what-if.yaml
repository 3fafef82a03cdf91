title: What would shorten our queue?
trace: trace.csv
cluster: cluster.yaml
variants:
  - name: one more cabinet
    pools: [{name: main, add_cabinets: 1}]
  - name: Myriad's queue
    queue: myriad
  - name: 30% more jobs
    jobs: {demand: 1.3}
  - name: B200
    pools: [{name: main, system: dgx-b200}]
    jobs: {speedup: 1.8}

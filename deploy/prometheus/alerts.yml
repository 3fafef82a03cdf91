groups:
  - name: myriad-hardware
    rules:
      - alert: MyriadCoolantLeak
        expr: sum without (kind, severity) (myriad_alarms{kind="leak"}) > 0
        labels: {severity: critical}
        annotations:
          summary: A cabinet of {{ $labels.pool }} leaks coolant, and is off.
          action: myriad diagnose {{ $labels.pool }}

      - alert: MyriadPowerSupplyLost
        expr: sum without (kind, severity) (myriad_alarms{kind=~"supply_failed|input_lost"}) > 0
        labels: {severity: warning}
        annotations:
          summary: A cabinet of {{ $labels.pool }} has lost a power supply or a feed.
          action: myriad diagnose {{ $labels.pool }}

      - alert: MyriadCoolingFailing
        expr: >
          sum without (kind, severity)
          (myriad_alarms{kind=~"pump_failed|flow_low|hot|overheated"}) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: A cabinet of {{ $labels.pool }} has lost a pump, or runs hot.
          action: myriad diagnose {{ $labels.pool }}

      - alert: MyriadChipsOutOfService
        expr: >
          sum without (state) (myriad_chips{state=~"down|ailing|unpowered"})
          / sum without (state) (myriad_chips) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Faults keep {{ $value | humanizePercentage }} of {{ $labels.pool }} idle.
          action: myriad diagnose {{ $labels.pool }}

  - name: myriad-jobs
    rules:
      # In cluster time, which is real time at --speed 1.
      - alert: MyriadJobStarving
        expr: myriad_cluster_longest_wait_seconds > 6 * 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A job has been pending for over 6 hours.
          action: myriad jobs --state pending, then myriad why JOB

      - alert: MyriadTimeLostToFaults
        expr: >
          rate(myriad_cluster_lost_chip_seconds_total[1h])
          / rate(myriad_cluster_job_chip_seconds_total[1h]) > 0.1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Jobs lost {{ $value | humanizePercentage }} of their time in the last hour.
          action: myriad events --last 1h

      - alert: MyriadEndpointUnready
        expr: myriad_cluster_unready_endpoints > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A serving job has no replica to answer requests.
          action: myriad endpoints, then myriad why JOB

  - name: myriad-server
    rules:
      - alert: MyriadDown
        expr: up{job="myriad"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The server does not answer, or refuses the token of Prometheus.
          action: Read the target's error in Prometheus, and the server's log.

      - alert: MyriadNotReady
        expr: myriad_ready == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The server cannot write its database, or cannot hear its trays.
          action: Its /readyz says which.

      - alert: MyriadBudgetNearlySpent
        expr: myriad_cluster_budgets{state="warning"} > 0
        labels: {severity: warning}
        annotations:
          summary: A tenant has used most of this month's budget.
          action: myriad status, then myriad usage --tenant TENANT --by user

      - alert: MyriadBudgetSpent
        expr: myriad_cluster_budgets{state="spent"} > 0
        labels: {severity: warning}
        annotations:
          summary: A tenant has used all of this month's budget, so its new jobs wait.
          action: Raise its monthly_budget, or let them wait for the next month. To find it, run myriad status

      - alert: MyriadDiskNearlyFull
        expr: myriad_disk_free_bytes < 2e9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The disk of the home has {{ $value | humanize }}B left.
          action: Delete jobs' folders, models or data sets, or shorten keep_history in the cluster file.

      - alert: MyriadCallsFailing
        expr: >
          sum without (protocol, action, outcome) (rate(myriad_calls_total{outcome="INTERNAL"}[5m]))
          / sum without (protocol, action, outcome) (rate(myriad_calls_total[5m])) > 0.01
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The server fails on {{ $value | humanizePercentage }} of calls.
          action: Its log has each error, with the request's id.

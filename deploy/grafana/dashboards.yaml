apiVersion: 1
providers:
  - {name: myriad, type: file, options: {path: /etc/grafana/dashboards}}

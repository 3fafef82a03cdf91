# For compose.standby.yaml. The standby reports only that it stands by.
global: {scrape_interval: 15s, evaluation_interval: 15s}
rule_files: [alerts.yml]
scrape_configs:
  - job_name: myriad
    scheme: https
    tls_config: {ca_file: /etc/myriad/scrape/ca.crt}
    authorization: {credentials_file: /etc/myriad/scrape/token}
    static_configs: [{targets: ["myriad:7471", "standby:7471"]}]

global:
  scrape_interval: 15s
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: concilio-server
    authorization: {credentials_file: /scrape/token}
    dns_sd_configs:
      - {names: [server], type: A, port: 8484}
  - job_name: concilio-worker
    dns_sd_configs:
      - {names: [worker], type: A, port: 8485}

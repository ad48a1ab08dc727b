apiVersion: 1
providers:
  - name: concilio
    options: {path: /dashboards}

apiVersion: 1
datasources:
  - {name: Prometheus, uid: prometheus, type: prometheus, url: "http://prometheus:9090", isDefault: true}
  - {name: Tempo, uid: tempo, type: tempo, url: "http://tempo:3200"}

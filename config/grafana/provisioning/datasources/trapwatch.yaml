apiVersion: 1
datasources:
  - name: trapwatch
    uid: trapwatch
    type: influxdb
    access: proxy
    url: http://influxdb:8086
    user: grafana
    jsonData:
      dbName: trapwatch
      httpMode: POST
    secureJsonData:
      password: $INFLUXDB_GRAFANA_PASSWORD

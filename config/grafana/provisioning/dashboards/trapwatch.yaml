apiVersion: 1
providers:
  - name: trapwatch
    folder: trapwatch
    type: file
    options:
      path: /etc/grafana/dashboards

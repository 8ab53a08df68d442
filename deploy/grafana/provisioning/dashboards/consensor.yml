apiVersion: 1
providers:
  - name: Consensor
    type: file
    options: { path: /etc/grafana/dashboards }

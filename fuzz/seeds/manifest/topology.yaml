apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  name: web
  annotations:
    note: |
      text
spec:
  template:
    spec:
      hostNetwork: yes
      containers: [{name: !!str web, resources: {}, imagePullPolicey: Never}]
      topologySpreadConstraints:
      - {maxSkew: 1, topologyKey: z, whenUnsatisfiable: DoNotSchedule}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
          - topologyKey: z
            labelSelector: {matchExpressions: [{key: a, operator: In, values: ['1']}]}

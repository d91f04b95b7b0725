apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db, namespace: a}
spec:
  replicas: 2
  ordinals: {start: 1}
  volumeClaimTemplates: [{metadata: {name: data}, spec: {storageClassName: gp3}}]
  template:
    metadata: {labels: {app: db}}
    spec:
      runtimeClassName: r
      priorityClassName: p
      tolerations: [{key: a, operator: Exists, effect: NoSchedule}]
      containers:
        - &main
          name: db
          ports: [{containerPort: 0x50, hostPort: 80}]
          resources: {limits: {cpu: 0.5, memory: "1Gi"}}
        - {<<: *main, name: other}
---
{apiVersion: batch/v1, kind: Job, metadata: {generateName: j-}, spec: {parallelism: 2, completions: 3,
  template: {spec: {containers: [{name: j}]}}}, status: {succeeded: 1}}
---
{apiVersion: v1, kind: LimitRange, metadata: {name: l, namespace: a},
  spec: {limits: [{type: Container, max: {cpu: 1}, defaultRequest: {memory: 1e6}}]}}
---
{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: r}, overhead: {podFixed: {cpu: 1m}},
  scheduling: {nodeSelector: {a: b}}}

apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: default}
spec:
  limits: {cpu: 100}
  disruption: {consolidateAfter: 1m, budgets: [{nodes: 10%, schedule: "0 9 * * 1", duration: 8h}]}
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements: [{key: kubernetes.io/arch, operator: In, values: [amd64]}]
---
apiVersion: karpenter.sh/v1alpha5
kind: Provisioner
metadata: {name: old}
spec: {providerRef: {name: default}, ttlSecondsAfterEmpty: 30, kubeletConfiguration: {maxPods: 20}}
---
apiVersion: karpenter.k8s.aws/v1alpha1
kind: AWSNodeTemplate
metadata: {name: default}
spec: {instanceProfile: nodes, subnetSelector: {cluster: shop}, securityGroupSelector: {cluster: shop}}

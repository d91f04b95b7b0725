apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "dovetail.metadata" (dict "root" . "clusterWide" true) | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [namespaces, nodes, persistentvolumeclaims, persistentvolumes, pods]
    verbs: [list, watch]
  - {apiGroups: [""], resources: [nodes], verbs: [get]}
  - {apiGroups: [""], resources: [services], resourceNames: [kube-dns], verbs: [get]}
  - apiGroups: [apps]
    resources: [daemonsets, deployments, replicasets, statefulsets]
    verbs: [list, watch]
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - apiGroups: [storage.k8s.io]
    resources: [csinodes, storageclasses, volumeattachments]
    verbs: [list, watch]
  - {apiGroups: [karpenter.sh], resources: [nodeclaims, nodepools], verbs: [list, watch]}
  - {apiGroups: [karpenter.k8s.aws], resources: [ec2nodeclasses], verbs: [list, watch]}
  {{- $gates := include "dovetail.variables" . | fromJson | pluck "FEATURE_GATES" | first | splitList "," }}
  {{- $overlays := has "NodeOverlay=true" $gates }}
  {{- $buffers := has "CapacityBuffer=true" $gates }}
  {{- if $overlays }}
  - {apiGroups: [karpenter.sh], resources: [nodeoverlays], verbs: [list, watch]}
  {{- end }}
  {{- if $buffers }}
  - {apiGroups: [autoscaling.x-k8s.io], resources: [capacitybuffers], verbs: [list, watch]}
  - {apiGroups: [""], resources: [podtemplates], verbs: [get]}
  - {apiGroups: [apps], resources: [deployments, replicasets, statefulsets], verbs: [get]}
  {{- end }}
  {{- if not .Values.settings.shadow }}
  {{- if $overlays }}
  - {apiGroups: [karpenter.sh], resources: [nodeoverlays/status], verbs: [patch]}
  {{- end }}
  {{- if $buffers }}
  - {apiGroups: [autoscaling.x-k8s.io], resources: [capacitybuffers/status], verbs: [patch]}
  {{- end }}
  - {apiGroups: [""], resources: [nodes], verbs: [patch, delete]}
  - {apiGroups: [""], resources: [pods], verbs: [delete]}
  - {apiGroups: [""], resources: [events, pods/eviction], verbs: [create]}
  - {apiGroups: [karpenter.sh], resources: [nodeclaims], verbs: [create, delete]}
  - apiGroups: [karpenter.sh]
    resources: [nodeclaims, nodeclaims/status, nodepools, nodepools/status]
    verbs: [patch]
  - apiGroups: [karpenter.k8s.aws]
    resources: [ec2nodeclasses, ec2nodeclasses/status]
    verbs: [patch]
  {{- if include "dovetail.patchesPods" . }}
  - {apiGroups: [""], resources: [pods], verbs: [patch]}
  {{- end }}
  {{- end }}
  {{- with .Values.additionalClusterRoleRules }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{- include "dovetail.metadata" (dict "root" . "clusterWide" true) | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "dovetail.fullname" . | quote }}
{{ include "dovetail.subjects" . }}

{{- if and (dig "enabled" true (.Values.handBack | default dict)) (not .Values.settings.shadow) }}
{{- /*
Helm may remove the controller's role before the controller has lifted its marks. This runs after
that role is gone, so that nothing marks a node again, and brings an account of its own.
*/}}
{{- $values := .Values }}
{{- $hook := dict "helm.sh/hook" "post-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- /* A Job's name is also a label's value, so it has at most 63 characters. */}}
{{- $name := print (include "dovetail.fullname" . | trunc 53 | trimSuffix "-") "-hand-back" }}
{{- $object := dict "root" . "name" $name "annotations" $hook }}
{{- $clusterWide := merge (dict "clusterWide" true) $object }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "dovetail.metadata" $object | nindent 2 }}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "dovetail.metadata" $clusterWide | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [nodes, pods], verbs: [list]}
  - {apiGroups: [""], resources: [nodes], verbs: [patch]}
  {{- if include "dovetail.patchesPods" . }}
  # Where OwnerReferencesPermissionEnforcement is on, changing a pod's owners takes the right to delete it.
  - {apiGroups: [""], resources: [pods], verbs: [patch, delete]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{- include "dovetail.metadata" $clusterWide | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ quote $name }}, namespace: {{ quote .Release.Namespace }}}
{{- if and $values.admissionPolicy.enabled (include "dovetail.patchesPods" .) }}
---
{{ include "dovetail.podPolicy" (merge (dict "account" $name) $object) }}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata: {{- include "dovetail.metadata" (dict "root" . "name" $name "annotations" (merge (dict "helm.sh/hook-weight" "1") $hook)) | nindent 2 }}
spec:
  template:
    metadata:
      # Not the controller's labels, since its pods repel those while they shut down.
      labels: {{- toYaml (merge (dict "app.kubernetes.io/name" $name) $values.podLabels) | nindent 8 }}
      {{- with $values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      restartPolicy: Never
      serviceAccountName: {{ quote $name }}
      automountServiceAccountToken: true
      tolerations: {{- include "dovetail.tolerations" . | nindent 8 }}
      {{- $fields := pick $values "dnsConfig" "dnsPolicy" "hostNetwork" "imagePullSecrets" "nodeSelector" "priorityClassName" "schedulerName" }}
      {{- $more := dict "affinity" (pick ($values.affinity | default dict) "nodeAffinity") "securityContext" $values.podSecurityContext }}
      {{- range $field, $value := merge $fields $more }}
      {{- with $value }}
      {{- toYaml (dict $field .) | nindent 6 }}
      {{- end }}
      {{- end }}
      containers:
        - name: hand-back
          image: {{ include "dovetail.image" . | quote }}
          imagePullPolicy: {{ $values.imagePullPolicy | quote }}
          command: [dovetail, hand-back]
          securityContext: {{- include "dovetail.securityContext" . | nindent 12 }}
          {{- with $values.controller.resources }}
          resources: {{- toYaml . | nindent 12 }}
          {{- end }}
{{- end }}

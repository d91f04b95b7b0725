{{- if and .Values.admissionPolicy.enabled (include "dovetail.patchesPods" .) }}
{{ include "dovetail.podPolicy" (dict "root" . "account" (include "dovetail.account" .) "suffix" "-steering") }}
{{- end }}

{{/*
The right to patch a pod is also the right to change its image. This takes back all but these
edits: adding steering's toleration, releasing a pod from its ReplicaSet and restoring it, and
setting and removing a deletion cost of Dovetail's own.
Takes `account`, and what "dovetail.metadata" takes.
*/}}
{{- define "dovetail.podPolicy" -}}
{{- $user := printf "system:serviceaccount:%s:%s" .root.Release.Namespace .account -}}
{{- $metadata := include "dovetail.metadata" (merge (dict "clusterWide" true) .) -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{- $metadata | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods]}
  matchConditions:
    - name: by-dovetail
      expression: {{ printf "request.userInfo.username == %q" $user | quote }}
  variables:
    - {name: spec, expression: dyn(object.spec)}
    - {name: oldSpec, expression: dyn(oldObject.spec)}
    - {name: metadata, expression: dyn(object.metadata)}
    - {name: oldMetadata, expression: dyn(oldObject.metadata)}
    - {name: tolerations, expression: "object.spec.?tolerations.orValue([])"}
    - {name: oldTolerations, expression: "oldObject.spec.?tolerations.orValue([])"}
    - {name: notes, expression: "object.metadata.?annotations.orValue({})"}
    - {name: oldNotes, expression: "oldObject.metadata.?annotations.orValue({})"}
    - {name: cost, expression: "'controller.kubernetes.io/pod-deletion-cost'"}
    - {name: copy, expression: "'dovetail/deletion-cost'"}
    # Restoring is releasing backwards, so one rule compares the owned side with the released side.
    - {name: isRelease, expression: "'dovetail/released' in object.metadata.?labels.orValue({})"}
    - {name: owned, expression: "variables.isRelease ? oldObject.metadata : object.metadata"}
    - {name: released, expression: "variables.isRelease ? object.metadata : oldObject.metadata"}
    - {name: ownedLabels, expression: "variables.owned.?labels.orValue({})"}
    - {name: releasedLabels, expression: "variables.released.?labels.orValue({})"}
    - {name: ownedBy, expression: "variables.owned.?ownerReferences.orValue([])"}
    - {name: releasedBy, expression: "variables.released.?ownerReferences.orValue([])"}
    - name: movesHash
      expression: >-
        'pod-template-hash' in variables.ownedLabels &&
        !('dovetail/released' in variables.ownedLabels) &&
        variables.releasedLabels[?'dovetail/released'] == variables.ownedLabels[?'pod-template-hash'] &&
        size(variables.releasedLabels) == size(variables.ownedLabels) &&
        variables.ownedLabels.all(key, key == 'pod-template-hash' ||
          variables.releasedLabels[?key] == variables.ownedLabels[?key])
    - name: dropsController
      expression: >-
        size(variables.releasedBy) == size(variables.ownedBy) &&
        variables.ownedBy.exists(owner, owner.?controller.orValue(false)) &&
        variables.ownedBy.all(owner, !owner.?controller.orValue(false) ? owner in variables.releasedBy :
          owner.apiVersion == 'apps/v1' && owner.kind == 'ReplicaSet' &&
          variables.releasedBy.exists(kept, !kept.?controller.orValue(false) &&
            ['apiVersion', 'kind', 'name', 'uid', 'blockOwnerDeletion'].all(field,
              dyn(kept)[?field] == dyn(owner)[?field])))
    # A released pod loses its owner reference if its ReplicaSet is deleted with --cascade=orphan.
    - name: restoresOrphan
      expression: >-
        !variables.isRelease && variables.ownedBy == variables.releasedBy &&
        !variables.ownedBy.exists(owner, owner.kind == 'ReplicaSet')
  validations:
    - message: Dovetail may change nothing in a pod's spec but its tolerations
      expression: >-
        variables.oldSpec.all(field, field in variables.spec) &&
        variables.spec.all(field, field == 'tolerations' ||
          (field in variables.oldSpec && variables.spec[field] == variables.oldSpec[field]))
    - message: Dovetail may only add tolerations of dovetail/hold
      expression: >-
        variables.oldTolerations.all(old, old in variables.tolerations) &&
        variables.tolerations.all(new, new in variables.oldTolerations ||
          (new.?key.orValue('') == 'dovetail/hold' && new.?operator.orValue('') == 'Equal'))
    - message: Dovetail may change none of a pod's annotations but its deletion cost
      expression: >-
        variables.oldNotes.all(key, key in [variables.cost, variables.copy] || key in variables.notes) &&
        variables.notes.all(key, key in [variables.cost, variables.copy] ||
          variables.notes[?key] == variables.oldNotes[?key])
    - message: Dovetail may not change a deletion cost that is not its own
      expression: >-
        [variables.notes, variables.oldNotes].all(notes, notes[?variables.cost] == notes[?variables.copy]) ||
        (variables.notes[?variables.cost] == variables.oldNotes[?variables.cost] &&
          (!(variables.copy in variables.notes) ||
            variables.notes[?variables.copy] == variables.oldNotes[?variables.copy]))
    - message: Dovetail may not change a pod's finalizers or generateName
      expression: >-
        ['finalizers', 'generateName'].all(field,
          variables.metadata[?field] == variables.oldMetadata[?field])
    - message: Dovetail may change a pod's labels and owners only to release it from its ReplicaSet, or to restore it
      expression: >-
        ['labels', 'ownerReferences'].all(field, variables.metadata[?field] == variables.oldMetadata[?field]) ||
        (variables.movesHash && (variables.dropsController || variables.restoresOrphan))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {{- $metadata | nindent 2 }}
spec:
  policyName: {{ ($metadata | fromYaml).name | quote }}
  validationActions: [Deny]
{{- end }}

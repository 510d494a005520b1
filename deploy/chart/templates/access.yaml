apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "quartet.metadata" . | nindent 2 }}
{{- if .Values.podWatch.enabled }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "quartet.name" . }}
  labels:
    {{- include "quartet.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "quartet.name" . }}
  labels:
    {{- include "quartet.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "quartet.name" . }}
subjects:
  - kind: ServiceAccount
    name: {{ include "quartet.name" . }}
    namespace: {{ .Release.Namespace | quote }}
{{- end }}

{{- define "quartet.name" -}}
{{ ternary .Release.Name (printf "%s-quartet" .Release.Name) (contains "quartet" .Release.Name) }}
{{- end }}

{{- define "quartet.labels" -}}
app.kubernetes.io/name: quartet
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "quartet.metadata" -}}
name: {{ include "quartet.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "quartet.labels" . | nindent 2 }}
{{- end }}

{{- if .Values.networkPolicy.enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "quartet.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "quartet.labels" . | nindent 6 }}
  policyTypes: [Ingress]
  {{- with .Values.networkPolicy.allowFrom }}
  ingress:
    - ports:
        - port: http
      from:
        {{- toYaml . | nindent 8 }}
  {{- end }}
{{- end }}

{{- $hasAppArmorField := semverCompare ">=1.30-0" .Capabilities.KubeVersion.Version -}}
{{- $annotations := deepCopy .Values.podAnnotations -}}
{{- if not $hasAppArmorField -}}
{{- $_ := set $annotations "container.apparmor.security.beta.kubernetes.io/quartet" "unconfined" -}}
{{- end -}}
{{- if ne (empty .Values.credentials.options) (empty .Values.credentials.secretName) -}}
{{- fail "credentials.secretName and credentials.options need each other" -}}
{{- end -}}
{{- if and .Values.podWatch.labels (not .Values.podWatch.enabled) -}}
{{- fail "podWatch.labels needs podWatch.enabled" -}}
{{- end -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "quartet.metadata" . | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "quartet.labels" . | nindent 6 }}
  # No surge: a node takes one agent at a time.
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        {{- include "quartet.labels" . | nindent 8 }}
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with $annotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      hostPID: true
      serviceAccountName: {{ include "quartet.name" . }}
      automountServiceAccountToken: {{ .Values.podWatch.enabled }}
      # A Service called quartet would otherwise set QUARTET_* variables, which the agent reads as options.
      enableServiceLinks: false
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ . | quote }}
      {{- end }}
      {{- range $key := list "nodeSelector" "affinity" "tolerations" }}
      {{- with get $.Values $key }}
      {{ $key }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ . | quote }}
        {{- end }}
      {{- end }}
      containers:
        - name: quartet
          image: {{ printf "%s:%v" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - agent
            - --max-memory={{ int .Values.maxMemoryMiB }}MiB
            - --listen=[$(POD_IP)]:{{ int .Values.port }}
            {{- if .Values.pullToken.secretName }}
            - --listen-token-file=/etc/quartet/pull/token
            {{- end }}
            - --label=hostname=$(NODE_NAME)
            - --log-format=json
            - --kube-node=$(NODE_NAME)
            {{- if .Values.podWatch.enabled }}
            - --kube-watch
            {{- end }}
            {{- range .Values.podWatch.labels }}
            - {{ printf "--pod-label=%s" . | quote }}
            {{- end }}
            {{- if .Values.inject.enabled }}
            - --inject
            {{- range .Values.inject.only }}
            - {{ printf "--inject-only=%s" . | quote }}
            {{- end }}
            {{- end }}
            {{- range .Values.uploads }}
            - {{ printf "--upload=%s" . | quote }}
            {{- end }}
            - --spool=/var/lib/quartet/spool
            - --spool-size={{ int .Values.spool.sizeMiB }}MiB
            {{- if not .Values.uploads }}
            - --output=/var/lib/quartet/batches
            - --keep=240
            {{- end }}
            {{- range $option, $key := .Values.credentials.options }}
            - {{ printf "--%s=/etc/quartet/credentials/%s" $option $key | quote }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ . | quote }}
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: NODE_IP # for an upload's address
              valueFrom:
                fieldRef:
                  fieldPath: status.hostIP
            - name: POD_IP
              valueFrom:
                fieldRef:
                  fieldPath: status.podIP
            - name: TMPDIR # for --debuginfod
              value: /var/lib/quartet
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: http
              containerPort: {{ int .Values.port }}
          startupProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 30
            timeoutSeconds: 5
          resources:
            requests:
              cpu: {{ .Values.cpu.request | quote }}
              memory: {{ int .Values.maxMemoryMiB }}Mi
            limits:
              {{- with and (not .Values.inject.enabled) .Values.cpu.limit }}
              cpu: {{ . | quote }}
              {{- end }}
              memory: {{ add .Values.maxMemoryMiB .Values.headroomMiB }}Mi
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
              add:
                {{- toYaml .Values.capabilities | nindent 16 }}
                {{- if .Values.inject.enabled }}
                - SYS_NICE
                {{- end }}
            seccompProfile:
              {{- toYaml (ternary (dict "type" "Unconfined") .Values.seccompProfile .Values.inject.enabled) | nindent 14 }}
            {{- with .Values.seLinuxOptions }}
            seLinuxOptions:
              {{- toYaml . | nindent 14 }}
            {{- end }}
            {{- if $hasAppArmorField }}
            # The default profile forbids reading any process that is under another profile, or under none.
            appArmorProfile:
              type: Unconfined
            {{- end }}
          volumeMounts:
            - {name: container-logs, mountPath: /var/log/containers, readOnly: true}
            - {name: state, mountPath: /var/lib/quartet}
            - {name: control, mountPath: /run/quartet}
            {{- if .Values.credentials.secretName }}
            - {name: credentials, mountPath: /etc/quartet/credentials, readOnly: true}
            {{- end }}
            {{- if .Values.pullToken.secretName }}
            - {name: pull-token, mountPath: /etc/quartet/pull, readOnly: true}
            {{- end }}
      volumes:
        - name: container-logs
          hostPath:
            path: {{ .Values.containerLogs | quote }}
        - name: state
          {{- with .Values.spool.hostPath }}
          hostPath:
            path: {{ . | quote }}
            type: DirectoryOrCreate
          {{- else }}
          emptyDir: {}
          {{- end }}
        - name: control
          emptyDir: {}
        {{- with .Values.credentials.secretName }}
        - name: credentials
          secret:
            secretName: {{ . | quote }}
            defaultMode: 0400
        {{- end }}
        {{- with .Values.pullToken.secretName }}
        - name: pull-token
          secret:
            secretName: {{ . | quote }}
            items:
              - {key: {{ $.Values.pullToken.key | quote }}, path: token}
            defaultMode: 0400
        {{- end }}

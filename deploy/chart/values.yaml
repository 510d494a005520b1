image:
  # Where you pushed what the Dockerfile builds. No registry has an image of Quartet's own.
  repository: localhost/quartet
  tag: "" # the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: [] # names

# Backends, each as [KIND=]URL. With none, the last hour's batches stay in /var/lib/quartet/batches.
# An OpenTelemetry Collector: otlp-grpc=http://collector.monitoring:4317, or on each node otlp=http://$(NODE_IP):4318.
# `otlp` alone goes by the OTEL_EXPORTER_OTLP_* variables in extraEnv.
uploads: []
# A Secret of yours, and the key that each of the agent's file options reads, as in {upload-token-file: token}.
credentials:
  secretName: ""
  options: {}
extraArgs: []
extraEnv: []

# Watching the API server gives workloads, pod labels and the opt-out annotation. Without it no token or role is made.
podWatch:
  enabled: true
  labels: [] # pod labels to put on samples

# Loads the allocation sampler into running processes. The agent then has SYS_NICE, no CPU limit and no seccomp profile:
# the kernel shows a container's filter only to a tracer without one.
inject:
  enabled: false
  # Pods with the annotation quartet/inject: "true", and `quartet ctl inject PID`, always count. Add selectors such as
  # namespace=shop or pod-selector=app=cart; [] is every process of the node.
  only: [requested]

# --max-memory. The container's limit adds the headroom, for what the kernel charges to it besides.
maxMemoryMiB: 128
headroomMiB: 64
cpu:
  request: 50m
  limit: "1" # "" for none

# Batches wait here until their backend has them, however the upload is named.
spool:
  sizeMiB: 256
  hostPath: /var/lib/quartet # "" for an emptyDir, which ends with the pod

# The port serves the probes and /metrics to anyone.
port: 9477
# It serves the node's profiles only to whoever shows the bearer token in this Secret of yours; without one, to nobody.
pullToken:
  secretName: ""
  key: token
networkPolicy:
  enabled: true
  allowFrom: [] # NetworkPolicy peers, such as your Prometheus; the kubelet needs none

capabilities: [SYS_ADMIN, SYS_PTRACE, DAC_READ_SEARCH, SYSLOG, SETUID, SETGID, KILL]
seccompProfile:
  type: RuntimeDefault
seLinuxOptions:
  type: spc_t # super_t on Bottlerocket; a node without SELinux ignores it
containerLogs: /var/log/containers

tolerations:
  - operator: Exists
nodeSelector:
  kubernetes.io/os: linux
affinity: {}
priorityClassName: ""
podAnnotations: {}
podLabels: {}

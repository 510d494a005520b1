# Quartet on every node, for Kubernetes 1.30 or later. Set the image, then: kubectl apply -f quartet.yaml
# scripts/render-manifest writes this file from the chart.
apiVersion: v1
kind: Namespace
metadata:
  name: quartet
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: quartet
  namespace: "quartet"
  labels:
    app.kubernetes.io/name: quartet
    app.kubernetes.io/instance: "quartet"
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: quartet
      app.kubernetes.io/instance: "quartet"
  policyTypes: [Ingress]
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: quartet
  namespace: "quartet"
  labels:
    app.kubernetes.io/name: quartet
    app.kubernetes.io/instance: "quartet"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: quartet
  labels:
    app.kubernetes.io/name: quartet
    app.kubernetes.io/instance: "quartet"
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: quartet
  labels:
    app.kubernetes.io/name: quartet
    app.kubernetes.io/instance: "quartet"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: quartet
subjects:
  - kind: ServiceAccount
    name: quartet
    namespace: "quartet"
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: quartet
  namespace: "quartet"
  labels:
    app.kubernetes.io/name: quartet
    app.kubernetes.io/instance: "quartet"
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: quartet
      app.kubernetes.io/instance: "quartet"
  # No surge: a node takes one agent at a time.
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        app.kubernetes.io/name: quartet
        app.kubernetes.io/instance: "quartet"
    spec:
      hostPID: true
      serviceAccountName: quartet
      automountServiceAccountToken: true
      # A Service called quartet would otherwise set QUARTET_* variables, which the agent reads as options.
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: quartet
          image: "localhost/quartet:0.2.0"
          imagePullPolicy: IfNotPresent
          args:
            - agent
            - --max-memory=128MiB
            - --listen=[$(POD_IP)]:9477
            - --label=hostname=$(NODE_NAME)
            - --log-format=json
            - --kube-node=$(NODE_NAME)
            - --kube-watch
            - --spool=/var/lib/quartet/spool
            - --spool-size=256MiB
            - --output=/var/lib/quartet/batches
            - --keep=240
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
          ports:
            - name: http
              containerPort: 9477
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
              cpu: "50m"
              memory: 128Mi
            limits:
              cpu: "1"
              memory: 192Mi
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
              add:
                - SYS_ADMIN
                - SYS_PTRACE
                - DAC_READ_SEARCH
                - SYSLOG
                - SETUID
                - SETGID
                - KILL
            seccompProfile:
              type: RuntimeDefault
            seLinuxOptions:
              type: spc_t
            # The default profile forbids reading any process that is under another profile, or under none.
            appArmorProfile:
              type: Unconfined
          volumeMounts:
            - {name: container-logs, mountPath: /var/log/containers, readOnly: true}
            - {name: state, mountPath: /var/lib/quartet}
            - {name: control, mountPath: /run/quartet}
      volumes:
        - name: container-logs
          hostPath:
            path: "/var/log/containers"
        - name: state
          hostPath:
            path: "/var/lib/quartet"
            type: DirectoryOrCreate
        - name: control
          emptyDir: {}

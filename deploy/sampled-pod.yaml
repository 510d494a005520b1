# A pod that gets the allocation sampler with no rebuild. Copy the init container, the variable, the mount and the
# volume into a pod of yours. None of them needs a privilege.
apiVersion: v1
kind: Pod
metadata:
  name: shop
spec:
  securityContext:
    runAsNonRoot: true
    runAsUser: 1000
    seccompProfile:
      type: RuntimeDefault
  initContainers:
    - name: quartet-sampler
      image: localhost/quartet:0.2.0
      # A second run must not write into a copy that is still mapped.
      command: [cp, --remove-destination, /usr/lib/quartet/libquartet_alloc.so, /quartet/]
      # With these equal, a Guaranteed pod stays so. A pod with no requests at all can do without them.
      resources:
        requests: {cpu: 50m, memory: 32Mi}
        limits: {cpu: 50m, memory: 32Mi}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities:
          drop: [ALL]
      volumeMounts:
        - {name: quartet-sampler, mountPath: /quartet}
  containers:
    - name: app
      image: localhost/your-service
      env:
        # This replaces an LD_PRELOAD that the image sets. List that library after the sampler, with a colon.
        - {name: LD_PRELOAD, value: /quartet/libquartet_alloc.so}
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop: [ALL]
      volumeMounts:
        - {name: quartet-sampler, mountPath: /quartet, readOnly: true}
  volumes:
    - name: quartet-sampler
      emptyDir: {}

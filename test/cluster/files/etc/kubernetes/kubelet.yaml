apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: systemd
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
enableServer: false
makeIPTablesUtilChains: false
resolvConf: ""
# Emulated, the node is slow.
localStorageCapacityIsolation: false
runtimeRequestTimeout: 10m

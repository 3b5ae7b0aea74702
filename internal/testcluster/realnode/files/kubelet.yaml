apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
tlsCertFile: /state/node.crt
tlsPrivateKeyFile: /state/node.key
authentication:
  x509:
    clientCAFile: /state/ca.crt

# A mounted Secret follows at a pod's next sync, which by default is a minute away.
syncFrequency: 5s

# The node manages no cgroups, and has no say over the machine's memory, swap or disk.
featureGates:
  KubeletInUserNamespace: true
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
localStorageCapacityIsolation: false
evictionHard:
  memory.available: 0%

# There is no registry to pull an image from again, and no DNS.
imageGCHighThresholdPercent: 100
resolvConf: ""
volumePluginDir: /var/lib/volume-plugins

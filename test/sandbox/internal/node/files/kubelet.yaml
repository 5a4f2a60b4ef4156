apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
tlsCertFile: /run/node/pki/tls.crt
tlsPrivateKeyFile: /run/node/pki/tls.key
authentication:
  x509:
    clientCAFile: /run/node/pki/ca.crt
clusterDNS: [10.77.0.1]
clusterDomain: cluster.local
# The host's name servers are out of reach.
resolvConf: ""
# A changed ConfigMap or Secret reaches its pods in seconds, and not in a minute.
syncFrequency: 3s

# The host's cgroups, swap and memory are not the node's to manage.
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
oomScoreAdj: 0
evictionHard: {}
imageGCHighThresholdPercent: 100

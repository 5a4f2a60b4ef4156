apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
clientConnection:
  kubeconfig: /run/node/kubeconfig
mode: iptables
clusterCIDR: 10.244.0.0/24
oomScoreAdj: 0
# Zero leaves each as it is. The size of the table is the host's.
conntrack:
  maxPerCore: 0
  tcpEstablishedTimeout: 0s
  tcpCloseWaitTimeout: 0s

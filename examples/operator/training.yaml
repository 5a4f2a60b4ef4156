apiVersion: example.com/v1
kind: Training
metadata:
  name: model
spec:
  image: busybox:1.36
  workers: 3
  podAnnotations:
    sandbox.workload.kcp.io/run-for: 1h

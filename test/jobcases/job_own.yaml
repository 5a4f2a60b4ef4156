# What jobferry refuses or warns about for reasons of its own.
- name: selector without manualSelector
  spec: {selector: {matchLabels: {app: x}}, template: {metadata: {labels: {app: x}}}}
  refused: spec.selector
  message: workload.kcp.io/one-pod-per
- name: selector that a cluster would take
  spec: {selector: {matchLabels: {job-name: sample}}}
  refused: spec.selector
  cluster: accepts
  message: "manualSelector: true"
- name: node name
  pod: {nodeName: node-1}
  refused: $pod.nodeName
  cluster: accepts
  message: nodeSelector
- name: system priority
  pod: {priorityClassName: system-node-critical}
  refused: $pod.priorityClassName
  cluster: accepts
- name: another controller
  spec: {managedBy: example.com/runner}
  refused: spec.managedBy
  cluster: accepts
- name: MultiKueue
  spec: {managedBy: kueue.x-k8s.io/multikueue}
  warning: "spec.managedBy: removed"
- name: good settings
  metadata:
    labels: {kueue.x-k8s.io/max-exec-time-seconds: "60", kueue.x-k8s.io/priority-class: high}
    annotations:
      workload.kcp.io/target-selector: region in (east,west), !spot
      workload.kcp.io/one-pod-per: kubernetes.io/hostname
      workload.kcp.io/colocate-on: topology.kubernetes.io/zone
      workload.kcp.io/failover-after: 10m
  spec: {parallelism: 2}
- name: bad annotations
  metadata:
    annotations:
      workload.kcp.io/target-selector: "region: east"
      workload.kcp.io/one-pod-per: every node
      workload.kcp.io/colocate-on: ""
      workload.kcp.io/failover-after: "600"
      kueue.x-k8s.io/queue-name: my queue
  refused: >-
    metadata.annotations[workload.kcp.io/target-selector] metadata.annotations[workload.kcp.io/one-pod-per]
    metadata.annotations[workload.kcp.io/colocate-on] metadata.annotations[workload.kcp.io/failover-after]
    metadata.annotations[kueue.x-k8s.io/queue-name]
  cluster: accepts
- name: bad labels
  metadata: {labels: {kueue.x-k8s.io/queue-name: Team_A, kueue.x-k8s.io/max-exec-time-seconds: "0"}}
  refused: metadata.labels[kueue.x-k8s.io/queue-name] metadata.labels[kueue.x-k8s.io/max-exec-time-seconds]
  cluster: accepts
- name: apart and together
  metadata: {annotations: {workload.kcp.io/one-pod-per: zone, workload.kcp.io/colocate-on: zone}}
  spec: {parallelism: 2}
  refused: metadata.annotations[workload.kcp.io/one-pod-per] metadata.annotations[workload.kcp.io/colocate-on]
  cluster: accepts
- name: the hub's label on a pod
  spec: {template: {metadata: {labels: {workload.kcp.io/assignment: other}}}}
  refused: spec.template.metadata.labels[workload.kcp.io/assignment]
  cluster: accepts
  warning: has no effect
- name: namespaces by label
  pod:
    affinity:
      podAntiAffinity:
        preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 1
          podAffinityTerm: {topologyKey: zone, namespaceSelector: {matchLabels: {team: a}, matchExpressions: [{key: tier, operator: Exists}]}}
  refused: >-
    $pod.affinity.podAntiAffinity.preferredDuringSchedulingIgnoredDuringExecution[0].podAffinityTerm.namespaceSelector.matchLabels[team]
    $pod.affinity.podAntiAffinity.preferredDuringSchedulingIgnoredDuringExecution[0].podAffinityTerm.namespaceSelector.matchExpressions[0].key
  cluster: accepts
  message: kubernetes.io/metadata.name
- name: partial admission
  metadata: {annotations: {kueue.x-k8s.io/job-min-parallelism: "1"}}
  warning: admits a job whole
- name: prebuilt workload
  metadata: {labels: {kueue.x-k8s.io/prebuilt-workload-name: mine}}
  warning: makes each job's Workload itself
- name: topology
  spec: {template: {metadata: {annotations: {kueue.x-k8s.io/podset-required-topology: rack}}}}
- name: topology on the job itself
  metadata: {annotations: {kueue.x-k8s.io/podset-required-topology: rack}}
  warning: set it as an annotation of the pod template
- name: topology slices
  spec: {template: {metadata: {annotations: {kueue.x-k8s.io/podset-slice-required-topology: rack}}}}
  warning: slices are not supported
- name: elastic job
  metadata: {annotations: {kueue.x-k8s.io/elastic-job: "true"}}
  warning: does not implement it
- name: setting on the pods
  spec: {template: {metadata: {annotations: {workload.kcp.io/one-pod-per: zone}}}}
  warning: "spec.template.metadata.annotations[workload.kcp.io/one-pod-per]: has no effect: set it as an annotation of the job"
- name: misspelt setting
  metadata: {annotations: {workload.kcp.io/target-selecter: region=east}}
  warning: check its spelling

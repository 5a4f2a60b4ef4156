- name: what may always change
  spec: {completions: 1}
  then:
    metadata: {labels: {a: b}, annotations: {c: d}}
    spec: {suspend: true, parallelism: 0, activeDeadlineSeconds: 600, backoffLimit: 1, ttlSecondsAfterFinished: 600}
- name: the same in other words
  container: {resources: {requests: {cpu: 100m}}}
  then:
    pod: {hostNetwork: false, tolerations: []}
    container: {resources: {requests: {cpu: 0.1}}, tty: false}
- name: false is not absent
  then: {pod: {automountServiceAccountToken: false}}
  refused: spec.template
- name: image
  then: {container: {image: "busybox:1.37"}}
  refused: spec.template
  message: "field is immutable: to change spec.template.spec.containers[0].image"
- name: list replaced by a patch
  pod: {containers: [{name: main, image: "a:1"}, {name: helper, image: "b:1"}]}
  then: {pod: {containers: [{name: main, image: "a:2"}]}}
  refused: spec.template
  message: kubectl apply --server-side
- name: negative parallelism
  spec: {completions: 1}
  then: {spec: {parallelism: -1}}
  refused: spec.parallelism
- name: completions
  spec: {completions: 1, parallelism: 1}
  then: {spec: {completions: 2, parallelism: 2}}
  refused: spec.completions
- name: elastic indexed
  spec: {suspend: true, completionMode: Indexed, completions: 2, parallelism: 2}
  then: {spec: {completions: 3, parallelism: 3}}
- name: indexed completions alone
  spec: {suspend: true, completionMode: Indexed, completions: 2, parallelism: 2}
  then: {spec: {completions: 3}}
  refused: spec.completions
- name: mode and policies
  spec: {suspend: true, podReplacementPolicy: Failed}
  then: {spec: {completionMode: Indexed, backoffLimitPerIndex: 1, podFailurePolicy: {rules: []}, successPolicy: {rules: [{succeededCount: 1}]}}}
  refused: spec.completionMode spec.backoffLimitPerIndex spec.podFailurePolicy spec.successPolicy
- name: manager
  spec: {suspend: true}
  then: {spec: {managedBy: kubernetes.io/job-controller}}
  refused: spec.managedBy
- name: manual selector
  spec: {suspend: true, manualSelector: true, selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b, c: d}}}}
  then: {spec: {selector: {matchLabels: {c: d}}}}
  refused: spec.selector
- name: scheduling while suspended
  spec: {suspend: true}
  then:
    spec: {template: {metadata: {labels: {a: b}, annotations: {c: d}}}}
    pod:
      nodeSelector: {zone: a}
      tolerations: [{operator: Exists}]
      schedulingGates: [{name: hold}]
      affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, preference: {}}]}}
- name: scheduling while resuming
  spec: {suspend: true}
  then: {spec: {suspend: false}, pod: {nodeSelector: {zone: a}}}
- name: scheduling while suspending
  then: {spec: {suspend: true}, pod: {nodeSelector: {zone: a}}}
  refused: spec.template
- name: bad scheduling while suspended
  spec: {suspend: true}
  then: {pod: {nodeSelector: {zone: a b}}}
  refused: $pod.nodeSelector
- name: a setting turns bad
  spec: {suspend: true}
  then: {metadata: {annotations: {workload.kcp.io/failover-after: soon}}}
  refused: metadata.annotations[workload.kcp.io/failover-after]
  cluster: accepts

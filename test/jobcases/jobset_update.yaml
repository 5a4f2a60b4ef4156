- name: what may always change
  then:
    metadata: {labels: {a: b}}
    set: {suspend: true, ttlSecondsAfterFinished: 600, failurePolicy: {maxRestarts: 1}}
- name: image
  set: {suspend: true}
  then: {container: {image: "busybox:1.37"}}
  refused: spec.replicatedJobs
  message: spec.replicatedJobs[0].template.spec.template.spec.containers[0].image
- name: replicas
  set: {suspend: true}
  then: {replicated: {replicas: 2}}
  refused: spec.replicatedJobs
- name: another replicated job
  set: {suspend: true}
  then: {second: {}}
  refused: spec.replicatedJobs
- name: scheduling while suspended
  set: {suspend: true}
  replicated: &defaulted {template: {spec: {completionMode: Indexed}}}
  then:
    spec: {template: {metadata: {labels: {a: b}}}}
    pod: {nodeSelector: {zone: a}, tolerations: [{operator: Exists}]}
- name: scheduling while suspending
  replicated: *defaulted
  then: {set: {suspend: true}, pod: {nodeSelector: {zone: a}}}
- name: scheduling while running
  replicated: *defaulted
  then: {pod: {nodeSelector: {zone: a}}}
  refused: spec.replicatedJobs
- name: node affinity while suspended
  set: {suspend: true}
  replicated: *defaulted
  then: {pod: {affinity: {nodeAffinity: {}}}}
  refused: spec.replicatedJobs
- name: policies
  set: {suspend: true, failurePolicy: {maxRestarts: 1}}
  then: {set: {failurePolicy: {maxRestarts: 2}, successPolicy: {operator: Any}, network: {subdomain: net}, startupPolicy: {startupPolicyOrder: InOrder}}}
  refused: spec.failurePolicy spec.successPolicy spec.network spec.startupPolicy
- name: manager
  set: {suspend: true}
  then: {set: {managedBy: jobset.sigs.k8s.io/jobset-controller}}
  refused: spec.managedBy

- name: minimal
  pod: {restartPolicy: null}
- name: pod names that just fit
  metadata: {name: aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa}
  spec: {completions: 10, parallelism: 10}
- name: pod names too long
  metadata: {name: aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa}
  spec: {completions: 11, parallelism: 11}
  refused: spec.replicatedJobs[0].name
  message: first-0-10-xxxxx
- name: Job names that just fit
  metadata: {name: aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa}
  replicated: {replicas: 10}
  spec: {completionMode: NonIndexed}
- name: Job names too long
  metadata: {name: aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa}
  replicated: {replicas: 11}
  refused: spec.replicatedJobs[0].name
- name: coordinator's address too long
  metadata: {name: aaaaaaaaaaaaaaaaaaaaaaaaaaaaaa}
  spec: {completions: 1}
  set: {coordinator: {replicatedJob: first}}
  refused: spec.coordinator
  cluster: refuses
- name: generated name
  metadata: {name: null, generateName: run-}
- name: name that starts with a digit
  metadata: {name: 7b}
  refused: spec.replicatedJobs[0].name
- name: zero values
  replicated: {replicas: 0}
  set: {network: {enableDNSHostnames: false}, failurePolicy: {}}
- name: unquoted quantities
  container: {resources: {requests: {cpu: 0.5, memory: 1000000000}, limits: {memory: 1024Mi, nvidia.com/gpu: 1}}, ports: [{containerPort: 80}]}
  pod: {volumes: [{name: shm, emptyDir: {sizeLimit: 1.5e+9}}]}
- name: not a quantity
  container: {resources: {requests: {memory: 4GB}}}
  refused: $container.resources.requests[memory]
  cluster: refuses
- name: duplicate replicated jobs
  second: {name: first}
  refused: spec.replicatedJobs[1]
- name: bad names
  replicated: {name: First, groupName: 1st}
  set: {network: {subdomain: a.b}}
  refused: spec.replicatedJobs[0].name spec.replicatedJobs[0].groupName spec.network.subdomain
- name: empty group name
  replicated: {groupName: ""}
  refused: spec.replicatedJobs[0].groupName
- name: no replicated jobs
  set: {replicatedJobs: []}
- name: too many pods
  replicated: {replicas: 70000}
  spec: {parallelism: 70000, completions: 70000}
  refused: spec.replicatedJobs[0].replicas
  cluster: refuses
- name: policies
  second: {}
  set:
    successPolicy: {operator: Any, targetReplicatedJobs: [second]}
    startupPolicy: {startupPolicyOrder: InOrder}
    failurePolicy:
      maxRestarts: 2
      rules: [{action: FailJobSet, targetReplicatedJobs: [first], onJobFailureReasons: [PodFailurePolicy]}, {name: "again,x:_", action: RestartJobSet}]
- name: success policy for a stranger
  set: {successPolicy: {operator: All, targetReplicatedJobs: [first, third]}}
  refused: spec.successPolicy.targetReplicatedJobs[1]
  cluster: refuses
- name: failure policy for a stranger
  set: {failurePolicy: {rules: [{action: FailJobSet, targetReplicatedJobs: [third]}]}}
  refused: spec.failurePolicy.rules[0].targetReplicatedJobs[0]
  cluster: refuses
- name: unknown failure reason
  set: {failurePolicy: {rules: [{action: FailJobSet, onJobFailureReasons: [OOMKilled]}]}}
  refused: spec.failurePolicy.rules[0].onJobFailureReasons[0]
  cluster: refuses
- name: bad rule name
  set: {failurePolicy: {rules: [{name: my-rule, action: FailJobSet}]}}
  refused: spec.failurePolicy.rules[0].name
  cluster: refuses
- name: duplicate rule names
  set: {failurePolicy: {rules: [{action: FailJobSet}, {name: failurePolicyRule0, action: FailJobSet}]}}
  refused: spec.failurePolicy.rules[1].name
  cluster: refuses
- name: in-place restart without its settings
  set: {failurePolicy: {restartStrategy: InPlaceRestart}}
  refused: $spec.backoffLimit $spec.podReplacementPolicy $spec.completions
  cluster: refuses
- name: in-place restart
  set: {failurePolicy: {restartStrategy: InPlaceRestart}}
  spec: {backoffLimit: 2147483647, podReplacementPolicy: Failed, completions: 2, parallelism: 2}
  cluster: refuses
  warning: feature gate InPlaceRestart
- name: behind a feature gate
  set: {failurePolicy: {rules: [{action: RestartJob}]}}
  cluster: refuses
  warning: feature gate RestartJob
- name: dependency
  second: {dependsOn: [{name: first, status: Ready}]}
- name: dependency of the first
  replicated: {dependsOn: [{name: second, status: Ready}]}
  second: {dependsOn: null}
  refused: spec.replicatedJobs[0].dependsOn
  cluster: refuses
- name: dependency on a stranger
  second: {dependsOn: [{name: third, status: Complete}]}
  refused: spec.replicatedJobs[1].dependsOn[0].name
  cluster: refuses
- name: coordinator
  replicated: {replicas: 2}
  spec: {completions: 2}
  set: {coordinator: {replicatedJob: first, jobIndex: 1, podIndex: 1}}
- name: coordinator out of range
  spec: {completions: 2}
  set: {coordinator: {replicatedJob: first, jobIndex: 1, podIndex: 2}}
  refused: spec.coordinator.jobIndex spec.coordinator.podIndex
  cluster: refuses
- name: coordinator without completions
  set: {coordinator: {replicatedJob: first}}
  refused: spec.coordinator.replicatedJob
  cluster: refuses
- name: coordinator is a stranger
  set: {coordinator: {replicatedJob: third}}
  refused: spec.coordinator.replicatedJob
  cluster: refuses
- name: volume claim policy
  container: {volumeMounts: [{name: data, mountPath: /data}]}
  set: &claims
    volumeClaimPolicies:
    - templates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteMany], resources: {requests: {storage: 0.5}}}}]
- name: claim that nothing mounts
  pod: {volumes: [{name: data}]}
  set: *claims
  refused: spec.replicatedJobs $pod.volumes[0].name
- name: exclusive placement
  metadata: {annotations: {alpha.jobset.sigs.k8s.io/exclusive-topology: rack}}
- name: built-in controller
  set: {managedBy: jobset.sigs.k8s.io/jobset-controller}

# A cluster accepts these, and then fails to create their Jobs.
- name: parallelism without completions
  spec: {parallelism: 2}
  warning: "will refuse its Jobs: spec.replicatedJobs[0].template.spec.completions: Required value"
- name: mount without a volume
  container: {volumeMounts: [{name: data, mountPath: /data}]}
  warning: "volumeMounts[0].name: Not found"
- name: restart always
  pod: {restartPolicy: Always}
  warning: restartPolicy

# What jobferry refuses or warns about for reasons of its own.
- name: selector without manualSelector
  spec: {selector: {matchLabels: {app: x}}, template: {metadata: {labels: {app: x}}}}
  refused: $spec.selector
  cluster: accepts
  message: workload.kcp.io/one-pod-per
- name: manual selector
  spec: {manualSelector: true, selector: {matchLabels: {app: x, jobset.sigs.k8s.io/job-index: "0"}}, template: {metadata: {labels: {app: x}}}}
- name: negative quantity
  container: {resources: {requests: {cpu: -4}}}
  refused: $container.resources.requests[cpu]
  cluster: accepts
- name: escapes
  pod: {nodeName: node-1, priorityClassName: system-cluster-critical}
  spec: {managedBy: example.com/runner}
  set: {managedBy: example.com/runner}
  refused: $pod.nodeName $pod.priorityClassName $spec.managedBy spec.managedBy
  cluster: accepts
- name: MultiKueue
  set: {managedBy: kueue.x-k8s.io/multikueue}
  warning: "spec.managedBy: removed"
- name: the hub's label on a Job
  replicated: {template: {metadata: {labels: {workload.kcp.io/owner: other}}}}
  refused: spec.replicatedJobs[0].template.metadata.labels[workload.kcp.io/owner]
  cluster: accepts
  warning: has no effect
- name: spread of a template
  metadata: {annotations: {workload.kcp.io/colocate-on: zone}}
  replicated: {replicas: 2, template: {metadata: {annotations: {workload.kcp.io/one-pod-per: kubernetes.io/hostname}}}}
- name: template apart, set together
  metadata: {annotations: {workload.kcp.io/colocate-on: zone}}
  replicated: {replicas: 2, template: {metadata: {annotations: {workload.kcp.io/one-pod-per: zone}}}}
  refused: spec.replicatedJobs[0].template.metadata.annotations[workload.kcp.io/one-pod-per]
  cluster: accepts

# The PyTorchJob of Kubeflow's Training Operator, as of its release 1.9.
apiVersion: workload.kcp.io/v1alpha1
kind: JobKind
metadata:
  name: pytorchjobs.kubeflow.org
spec:
  version: v1
  kind: PyTorchJob
  podSets:
  - path: spec.pytorchReplicaSpecs[*]
    template: template
    nameFrom: key
    count: |-
      cel.bind(elastic, object.spec.?elasticPolicy, cel.bind(replicas, self.?replicas.orValue(1),
        key != 'Worker' || replicas < 0 || !elastic.?metrics.hasValue() ? replicas :
        math.greatest(replicas, elastic.?maxReplicas.or(elastic.?minReplicas).orValue(0))))
    addedInitContainers: |-
      key != 'Worker' || !has(object.spec.pytorchReplicaSpecs.Master) ? [] : [{
        'name': 'init-pytorch',
        'image': 'alpine',
        'resources': {'requests': {'cpu': '50m', 'memory': '10Mi'}, 'limits': {'cpu': '100m', 'memory': '20Mi'}}
      }]
    indexLabel: training.kubeflow.org/replica-index
  suspend:
    path: spec.runPolicy.suspend
  status:
    succeeded: self.hasCondition('Succeeded')
    failed: self.hasCondition('Failed')
    ready: |-
      object.spec.pytorchReplicaSpecs.all(role, wanted, cel.bind(counted, self.replicaStatuses[role],
        counted.?active.orValue(0) + counted.?succeeded.orValue(0) >= wanted.?replicas.orValue(1)))
    stopped: "!has(self.conditions) || self.hasCondition('Suspended')"
    # Suspending deletes the pods that have ended, unread.
    ending: |-
      self.replicaStatuses.exists(role, counted,
        succeededPods[role.lowerAscii()] > counted.?succeeded.orValue(0) || failedPods[role.lowerAscii()] > counted.?failed.orValue(0))
    hasConditions: true
  refuse:
  - path: metadata.name
    when: "!self.matches('^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$')"
    message: the operator takes at most 63 lowercase letters, digits and dashes, starting with a letter; choose another name
  # The operator would run the pods, fail to create their Services, and never report a result.
  - path: spec.pytorchReplicaSpecs[*]
    when: |-
      size(object.metadata.name + '-' + key + '-' + string(math.greatest(self.?replicas.orValue(1), key == 'Worker' ? object.spec.?elasticPolicy.?maxReplicas.orValue(0) : 0) - 1)) > 63
    message: the job's name, with -ROLE-N after it, must have at most 63 characters; choose a shorter name
  - path: spec.pytorchReplicaSpecs[*]
    when: "!(key in ['Master', 'Worker'])"
    message: the operator knows no such role; use Master or Worker
  - path: spec.pytorchReplicaSpecs[*].template.spec.containers
    when: "!self.exists(container, container.name == 'pytorch')"
    message: the operator looks for a container named pytorch; rename the main one
  - path: spec.pytorchReplicaSpecs[*].template.spec.containers[*]
    when: self.?image.orValue('') == ''
    message: the container has no image; give one
  - path: spec.pytorchReplicaSpecs.Master
    when: self.?replicas.orValue(0) != 1
    message: a job has one master; set replicas to 1
  - path: spec.elasticPolicy
    when: '!has(object.spec.pytorchReplicaSpecs.Worker)'
    message: it resizes the workers, and the job has none; add the role Worker
  - path: spec.elasticPolicy.nProcPerNode
    when: has(object.spec.nprocPerNode)
    message: spec.nprocPerNode says the same; remove one of them
  strip:
  - path: spec.runPolicy.managedBy
    when: self != 'kubeflow.org/training-operator'
    reason: jobferry sends the job to a cluster, whose own operator must run it
  force:
  - path: spec.runPolicy.cleanPodPolicy
    value: "'Running'"
    reason: pods that outlive the result would keep their quota, and those that have ended keep their logs
  ttlPath: spec.runPolicy.ttlSecondsAfterFinished
  # With metrics, the operator has a HorizontalPodAutoscaler resize the job.
  autoscaling:
    path: spec.elasticPolicy.metrics

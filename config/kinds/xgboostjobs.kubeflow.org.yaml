# The XGBoostJob of Kubeflow's Training Operator, as of its release 1.9.
apiVersion: workload.kcp.io/v1alpha1
kind: JobKind
metadata:
  name: xgboostjobs.kubeflow.org
spec:
  version: v1
  kind: XGBoostJob
  podSets:
  - path: spec.xgbReplicaSpecs[*]
    template: template
    nameFrom: key
    count: self.?replicas.orValue(1)
    indexLabel: training.kubeflow.org/replica-index
  suspend:
    path: spec.runPolicy.suspend
  status:
    succeeded: self.hasCondition('Succeeded')
    failed: self.hasCondition('Failed')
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
  - path: spec.xgbReplicaSpecs[*]
    when: |-
      size(object.metadata.name + '-' + key + '-' + string(self.?replicas.orValue(1) - 1)) > 63
    message: the job's name, with -ROLE-N after it, must have at most 63 characters; choose a shorter name
  - path: spec.xgbReplicaSpecs[*]
    when: "!(key in ['Master', 'Worker'])"
    message: the operator knows no such role; use Master or Worker
  - path: spec.xgbReplicaSpecs[*].template.spec.containers
    when: "!self.exists(container, container.name == 'xgboost')"
    message: the operator looks for a container named xgboost; rename the main one
  - path: spec.xgbReplicaSpecs[*].template.spec.containers[*]
    when: self.?image.orValue('') == ''
    message: the container has no image; give one
  - path: spec.xgbReplicaSpecs
    when: self.?Master.?replicas.orValue(0) != 1
    message: a job has one master; give the role Master 1 replica
  strip:
  - path: spec.runPolicy.managedBy
    when: self != 'kubeflow.org/training-operator'
    reason: jobferry sends the job to a cluster, whose own operator must run it
  force:
  - path: spec.runPolicy.cleanPodPolicy
    value: "'Running'"
    reason: pods that outlive the result would keep their quota, and those that have ended keep their logs
  ttlPath: spec.runPolicy.ttlSecondsAfterFinished

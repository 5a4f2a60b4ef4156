# The MPIJob of Kubeflow's MPI Operator, as of its release 0.8. The Training Operator's MPIJob, in v1, is another kind.
apiVersion: workload.kcp.io/v1alpha1
kind: JobKind
metadata:
  name: mpijobs.kubeflow.org
spec:
  version: v2beta1
  kind: MPIJob
  podSets:
  - path: spec.mpiReplicaSpecs[*]
    template: template
    nameFrom: key
    count: "self.?replicas.orValue(key == 'Launcher' ? 1 : 0)"
    indexLabel: training.kubeflow.org/replica-index
  suspend:
    path: spec.runPolicy.suspend
  status:
    # Without a completionTime, as after a worker's eviction, the operator goes on.
    succeeded: self.hasCondition('Succeeded') && has(self.completionTime)
    failed: self.hasCondition('Failed') && has(self.completionTime)
    stopped: "!has(self.conditions) || self.hasCondition('Suspended')"
    ending: succeededPods.launcher > 0
    hasConditions: true
  # The operator answers these with nothing but an event, while the job would hold its quota.
  refuse:
  - path: metadata.name
    when: |-
      !(self + '-worker-' + string(object.spec.mpiReplicaSpecs.?Worker.?replicas.orValue(1) - 1)).matches('^[a-z][-a-z0-9]{0,62}$')
    message: with -worker-N after it, it must be at most 63 lowercase letters, digits and dashes, starting with a letter; choose another name
  - path: spec.mpiReplicaSpecs
    when: '!has(self.Launcher) || self.Launcher.?replicas.orValue(1) != 1'
    message: a job has one launcher; give the role Launcher 1 replica
  - path: spec.mpiReplicaSpecs.Worker
    when: self.?replicas.orValue(0) < 1
    message: the role has no pods; set replicas, or remove it
  - path: spec.mpiReplicaSpecs[*]
    when: "!(key in ['Launcher', 'Worker'])"
    message: the operator knows no such role; use Launcher or Worker
  - path: spec.mpiReplicaSpecs[*].restartPolicy
    when: "!(self in ['', 'Never', 'OnFailure'])"
    message: use Never or OnFailure
  - path: spec.runPolicy[*]
    when: type(self) == int && self < 0
    message: it cannot be negative
  strip:
  - path: spec.runPolicy.managedBy
    when: self != 'kubeflow.org/mpi-operator'
    reason: jobferry sends the job to a cluster, whose own operator must run it
  - path: spec.runPolicy.ttlSecondsAfterFinished
    reason: it would delete only the launcher, with its log, and the operator would run a new one
  force:
  - path: spec.runPolicy.cleanPodPolicy
    value: "'Running'"
    reason: pods that outlive the result would keep their quota, and those that have ended keep their logs

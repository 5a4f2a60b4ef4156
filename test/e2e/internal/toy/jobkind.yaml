apiVersion: workload.kcp.io/v1alpha1
kind: JobKind
metadata:
  name: rehearsals.theatre.example.com
spec:
  version: v1
  kind: Rehearsal
  podSets:
  - path: spec.cast[*]
    template: template
    nameFrom: self.role
    count: self.?size.orValue(1)
    indexLabel: theatre.example.com/seat
  suspend:
    path: spec.control.paused
    keepsProgress: true
  status:
    succeeded: self.phase == 'Done'
    failed: self.phase == 'Broken'
    stopped: self.phase == 'Paused' && self.observedGeneration == object.metadata.generation
    messageField: note
    whileWaiting: {phase: Paused}
    whenFailed: {phase: Broken}
  references:
  - {kind: ConfigMap, path: spec.script}
  refuse:
  - path: spec.encore
    when: self
    message: an encore adds pods that cannot be counted; submit another Rehearsal

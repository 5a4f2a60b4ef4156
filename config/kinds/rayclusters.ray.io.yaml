# KubeRay's RayCluster, which runs until it is deleted. Its sizes and defaults are those of KubeRay 1.6.
apiVersion: workload.kcp.io/v1alpha1
kind: JobKind
metadata:
  name: rayclusters.ray.io
spec:
  version: v1
  kind: RayCluster
  podSets:
  - path: spec.headGroupSpec
    template: template
    name: head
    addedContainers: |-
      (!object.spec.?enableInTreeAutoscaling.orValue(false) ? [] : cel.bind(options, object.spec.?autoscalerOptions, [{
        'name': 'autoscaler',
        'image': options.?image.orValue(self.template.spec.containers[0].image),
        'resources': options.?resources.orValue({'limits': {'cpu': '500m', 'memory': '512Mi'}}),
        ?'securityContext': options.?securityContext,
        ?'env': options.?env,
        ?'envFrom': options.?envFrom
      }]))
  - path: spec.workerGroupSpecs[*]
    template: template
    nameFrom: self.groupName
    count: |-
      math.greatest(self.?numOfHosts.orValue(1), 1) * (
        object.spec.?enableInTreeAutoscaling.orValue(false) ? self.maxReplicas :
        self.?suspend.orValue(false) ? 0 :
        math.greatest(self.?minReplicas.orValue(0), math.least(self.?replicas.orValue(0), self.?maxReplicas.orValue(2147483647))))
    addedInitContainers: |-
      cel.bind(ray, self.template.spec.containers[0], [{
        'name': 'wait-gcs-ready',
        'image': ray.image,
        'resources': {'limits': {'cpu': '200m', 'memory': '256Mi'}},
        ?'securityContext': ray.?securityContext
      }])
    indexLabel: ray.io/worker-group-replica-index
  suspend:
    path: spec.suspend
  status:
    ready: self.state == 'ready'
    # Without the feature gate RayClusterStatusConditions there is only the state, which lags after a resume.
    stopped: |-
      has(self.conditions) ? self.hasCondition('RayClusterSuspended') : self.?state.orValue('suspended') == 'suspended'
    hasConditions: true
    whileWaiting: {state: suspended}
    whenFailed: {state: failed}
  refuse:
  - path: metadata.name
    when: self.size() > 53 || !self.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')
    message: KubeRay takes at most 53 lowercase letters, digits and dashes, starting with a letter; choose another name
  - path: spec.workerGroupSpecs[*]
    when: object.spec.?enableInTreeAutoscaling.orValue(false) && self.?maxReplicas.orValue(2147483647) == 2147483647
    message: an autoscaled group is charged at its maximum; set maxReplicas
  - path: spec.workerGroupSpecs[*].minReplicas
    when: self < 0 || self > object.spec.workerGroupSpecs[key].?maxReplicas.orValue(self)
    message: it must be from 0 to maxReplicas
  # These take the place of the template's labels, by which jobferry finds the pods.
  - path: spec.headGroupSpec.labels[*]
    when: key.startsWith('workload.kcp.io/') || key.startsWith('kueue.x-k8s.io/')
    message: the queue sets such labels; remove it
  - path: spec.workerGroupSpecs[*].labels[*]
    when: key.startsWith('workload.kcp.io/') || key.startsWith('kueue.x-k8s.io/')
    message: the queue sets such labels; remove it
  - path: spec.headGroupSpec.headService.spec.externalIPs
    when: self.size() > 0
    message: it would divert the cluster's traffic to those addresses; remove it
  - path: spec.headGroupSpec.enableIngress
    when: self
    message: the Ingress would take its annotations from the job, and steer the cluster's ingress controller; remove the field
  - path: spec.gcsFaultToleranceOptions
    message: KubeRay would clean up Redis with a pod that runs after the quota is given back; remove the field
  - path: metadata.annotations[*]
    when: key == 'ray.io/ft-enabled' && self.lowerAscii() == 'true'
    message: KubeRay would clean up Redis with a pod that runs after the quota is given back; remove the annotation
  strip:
  - path: spec.managedBy
    when: self != 'ray.io/kuberay-operator'
    reason: jobferry sends the job to a cluster, whose own operator must run it
  mutable:
  - spec.workerGroupSpecs[*].replicas
  - spec.workerGroupSpecs[*].minReplicas
  - spec.workerGroupSpecs[*].maxReplicas
  references:
  - {kind: Secret, path: spec.authOptions.secretName}
  autoscaling:
    path: spec.enableInTreeAutoscaling
    when: self

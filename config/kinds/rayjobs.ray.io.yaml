# KubeRay's RayJob. Its sizes and defaults are those of KubeRay 1.6.
apiVersion: workload.kcp.io/v1alpha1
kind: JobKind
metadata:
  name: rayjobs.ray.io
spec:
  version: v1
  kind: RayJob
  podSets:
  - path: spec.rayClusterSpec.headGroupSpec
    template: template
    name: head
    addedContainers: |-
      (object.spec.?submissionMode.orValue('') != 'SidecarMode' ? [] : [{
        'name': 'ray-job-submitter',
        'image': self.template.spec.containers[0].image,
        'resources': {'requests': {'cpu': '500m', 'memory': '200Mi'}, 'limits': {'cpu': '1', 'memory': '1Gi'}}
      }]) +
      (!object.spec.rayClusterSpec.?enableInTreeAutoscaling.orValue(false) ? [] : cel.bind(options, object.spec.rayClusterSpec.?autoscalerOptions, [{
        'name': 'autoscaler',
        'image': options.?image.orValue(self.template.spec.containers[0].image),
        'resources': options.?resources.orValue({'limits': {'cpu': '500m', 'memory': '512Mi'}}),
        ?'securityContext': options.?securityContext,
        ?'env': options.?env,
        ?'envFrom': options.?envFrom
      }]))
  - path: spec.rayClusterSpec.workerGroupSpecs[*]
    template: template
    nameFrom: self.groupName
    count: |-
      math.greatest(self.?numOfHosts.orValue(1), 1) * (
        object.spec.rayClusterSpec.?enableInTreeAutoscaling.orValue(false) ? self.maxReplicas :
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
  - path: spec.submitterPodTemplate
    name: submitter
  suspend:
    path: spec.suspend
  status:
    succeeded: self.jobDeploymentStatus == 'Complete' && self.jobStatus == 'SUCCEEDED'
    failed: |-
      self.jobDeploymentStatus in ['Failed', 'ValidationFailed'] ||
      self.jobDeploymentStatus == 'Complete' && self.?jobStatus.orValue('') != 'SUCCEEDED'
    # KubeRay says Running once it has created the submitter, which may never start.
    ready: self.jobDeploymentStatus == 'Running' && self.jobStatus != ''
    stopped: self.?jobDeploymentStatus.orValue('') in ['', 'Suspended']
    # KubeRay looks at suspend before it asks Ray for the result.
    ending: |-
      self.jobDeploymentStatus == 'Running' &&
      (self.jobStatus in ['SUCCEEDED', 'FAILED', 'STOPPED'] || succeededPods.submitter > 0)
    messageField: message
    whileWaiting: {jobDeploymentStatus: Suspended}
    whenFailed: {jobDeploymentStatus: Failed}
  refuse:
  - path: spec.clusterSelector
    when: self.size() > 0
    message: the pods of another RayCluster cannot be counted, or stopped with this job; give the job its own rayClusterSpec
  - path: spec
    when: '!has(self.rayClusterSpec) && !has(self.clusterSelector)'
    message: the job has no cluster; set rayClusterSpec
  - path: spec.submissionMode
    when: self == 'InteractiveMode'
    message: KubeRay does not suspend a job that waits for its submission; use K8sJobMode, HTTPMode or SidecarMode
  - path: spec.submitterPodTemplate
    when: object.spec.?submissionMode.orValue('K8sJobMode') == 'SidecarMode'
    message: SidecarMode has no submitter pod; remove the template
  - path: metadata.name
    when: self.size() > 47 || !self.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')
    message: KubeRay takes at most 47 lowercase letters, digits and dashes, starting with a letter; choose another name
  - path: spec.rayClusterSpec.workerGroupSpecs[*]
    when: object.spec.rayClusterSpec.?enableInTreeAutoscaling.orValue(false) && self.?maxReplicas.orValue(2147483647) == 2147483647
    message: an autoscaled group is charged at its maximum; set maxReplicas
  - path: spec.rayClusterSpec.workerGroupSpecs[*].minReplicas
    when: self < 0 || self > object.spec.rayClusterSpec.workerGroupSpecs[key].?maxReplicas.orValue(self)
    message: it must be from 0 to maxReplicas
  # These take the place of the template's labels, by which jobferry finds the pods.
  - path: spec.rayClusterSpec.headGroupSpec.labels[*]
    when: key.startsWith('workload.kcp.io/') || key.startsWith('kueue.x-k8s.io/')
    message: the queue sets such labels; remove it
  - path: spec.rayClusterSpec.workerGroupSpecs[*].labels[*]
    when: key.startsWith('workload.kcp.io/') || key.startsWith('kueue.x-k8s.io/')
    message: the queue sets such labels; remove it
  - path: spec.rayClusterSpec.headGroupSpec.headService.spec.externalIPs
    when: self.size() > 0
    message: it would divert the cluster's traffic to those addresses; remove it
  - path: spec.rayClusterSpec.headGroupSpec.enableIngress
    when: self
    message: the Ingress would take its annotations from the job, and steer the cluster's ingress controller; remove the field
  - path: spec.rayClusterSpec.gcsFaultToleranceOptions
    message: KubeRay would clean up Redis with a pod that runs after the quota is given back; remove the field
  - path: metadata.annotations[*]
    when: key == 'ray.io/ft-enabled' && self.lowerAscii() == 'true'
    message: KubeRay would clean up Redis with a pod that runs after the quota is given back; remove the annotation
  strip:
  - path: spec.managedBy
    when: self != 'ray.io/kuberay-operator'
    reason: jobferry sends the job to a cluster, whose own operator must run it
  - path: spec.rayClusterSpec.managedBy
  - path: spec.rayClusterSpec.suspend
    reason: the job is suspended as a whole
  - path: spec.ttlSecondsAfterFinished
    reason: the Ray cluster is shut down when the job ends, so that its quota is free
  - path: spec.deletionStrategy
    reason: the Ray cluster is shut down when the job ends, and the job stays until you delete it
  - path: spec.submitterPodTemplate
    when: object.spec.?submissionMode.orValue('K8sJobMode') != 'K8sJobMode'
    reason: only K8sJobMode has a submitter pod
  force:
  - path: spec.shutdownAfterJobFinishes
    value: 'true'
    reason: KubeRay suspends no other job
  # KubeRay's own default, spelled out so that the pod gets its flavor and its labels.
  - path: spec.submitterPodTemplate
    when: self == null && object.spec.?submissionMode.orValue('K8sJobMode') == 'K8sJobMode'
    value: |-
      {'spec': {'restartPolicy': 'Never', 'containers': [{
        'name': 'ray-job-submitter',
        'image': object.spec.rayClusterSpec.headGroupSpec.template.spec.containers[0].image,
        'resources': {'requests': {'cpu': '500m', 'memory': '200Mi'}, 'limits': {'cpu': '1', 'memory': '1Gi'}}
      }]}}
  references:
  - {kind: Secret, path: spec.rayClusterSpec.authOptions.secretName}
  autoscaling:
    path: spec.rayClusterSpec.enableInTreeAutoscaling
    when: self
    child:
      resource: rayclusters
      namePath: status.rayClusterName
      specPath: spec.rayClusterSpec

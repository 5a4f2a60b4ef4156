- name: every common default
  pod:
    serviceAccount: runner
    initContainers:
    - {name: untagged, image: "registry.example:5000/init"}
    - {name: latest, image: "busybox:latest"}
    - {name: pinned, image: "busybox@sha256:0000000000000000000000000000000000000000000000000000000000000000"}
    - {name: sidecar, image: "proxy:1", restartPolicy: Always, startupProbe: {grpc: {port: 80}}}
    volumes:
    - {name: bare}
    - {name: shm, emptyDir: {medium: Memory, sizeLimit: 1024Mi}}
    - {name: config, configMap: {name: settings}}
    - {name: secret, secret: {secretName: token, defaultMode: 0}}
    - {name: host, hostPath: {path: /data}}
    - {name: info, downwardAPI: {items: [{path: labels, fieldRef: {fieldPath: metadata.labels}}]}}
    - {name: token, projected: {sources: [{serviceAccountToken: {path: token}}]}}
    - {name: scratch, ephemeral: {volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1000000}}}}}}
  container:
    imagePullPolicy: ""
    ports: [{name: http, containerPort: 80}]
    env:
    - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
    - {name: INDEX, valueFrom: {fieldRef: {fieldPath: "metadata.annotations['batch.kubernetes.io/job-completion-index']"}}}
    - {name: CPUS, valueFrom: {resourceFieldRef: {resource: limits.cpu, divisor: 1}}}
    livenessProbe: {httpGet: {port: http, httpHeaders: [{name: X-Empty}]}}
    readinessProbe: {tcpSocket: {port: 80}, successThreshold: 2}
    lifecycle: {preStop: {sleep: {seconds: 5}}}
- name: vendors' volumes
  pod:
    volumes:
    - {name: a, rbd: {monitors: [ceph.example], image: data}}
    - {name: b, iscsi: {targetPortal: san.example, iqn: "iqn.2001-04.com.example:disk", lun: 0}}
    - {name: c, azureDisk: {diskName: data, diskURI: "https://blob.example/data.vhd"}}
    - {name: d, scaleIO: {gateway: gw, system: s, volumeName: v, secretRef: {name: s}}}
- name: empty values
  pod: {nodeSelector: {}, tolerations: [], affinity: {}, dnsPolicy: "", schedulerName: ""}
  container: {args: [], resources: {}, env: [{name: EMPTY}]}
- name: no containers
  pod: {containers: []}
  refused: $pod.containers
- name: no name and no image
  container: {name: null, image: null}
  refused: $container.name $container.image
- name: bad container name
  container: {name: Main_1}
  refused: $container.name
- name: duplicate containers
  pod: {containers: [{name: a, image: x}, {name: a, image: x}], initContainers: [{name: a, image: x}]}
  refused: $pod.containers[1].name $pod.initContainers[0].name
- name: ephemeral container
  pod: {ephemeralContainers: [{name: debug, image: x}]}
  refused: $pod.ephemeralContainers
- name: bad pull policy
  container: {imagePullPolicy: Sometimes}
  refused: $container.imagePullPolicy
- name: bad pod label
  metadata: {labels: {team: a}}
  spec: {template: {metadata: {labels: {app: not valid}}}}
  refused: spec.template.labels
- name: bad pod label on a job without labels
  spec: {template: {metadata: {labels: {"-app": x}}}}
  refused: spec.template.labels
  cluster: metadata.labels spec.template.labels
- name: number as a pod label
  spec: {template: {metadata: {labels: {version: 2}}}}
  refused: spec.template.metadata.labels[version]
  cluster: refuses
- name: bad pod annotation
  spec: {template: {metadata: {annotations: {"a b": c, controller.kubernetes.io/pod-deletion-cost: high}}}}
  refused: spec.template.annotations spec.template.annotations[controller.kubernetes.io/pod-deletion-cost]
- name: bad names of other objects
  pod: {serviceAccountName: Runner, priorityClassName: High, runtimeClassName: gVisor, hostname: a.b, subdomain: a_b}
  refused: $pod.serviceAccountName $pod.priorityClassName $pod.runtimeClassName $pod.hostname $pod.subdomain
- name: no time for the pod
  pod: {activeDeadlineSeconds: 0}
  refused: $pod.activeDeadlineSeconds

- name: unquoted quantities
  container: {resources: {requests: {cpu: 0.5, memory: 1000000000, ephemeral-storage: 1.5e+9}, limits: {cpu: 2, nvidia.com/gpu: 1}}}
- name: quantities to round and rewrite
  container: {resources: {requests: {cpu: 0.0001, memory: 1024Mi}, limits: {cpu: 1000m, memory: 1.5Gi}}}
- name: not a quantity
  container: {resources: {requests: {memory: 4GB}}}
  refused: $container.resources.requests[memory]
  cluster: refuses
- name: negative quantity
  container: {resources: {requests: {cpu: -1}}}
  refused: $container.resources.requests[cpu]
- name: request above limit
  container: {resources: {requests: {cpu: 2}, limits: {cpu: 1}}}
  refused: $container.resources.requests
  message: must be less than or equal to cpu limit of 1
- name: GPU without a limit
  container: {resources: {requests: {nvidia.com/gpu: 1}}}
  refused: $container.resources.limits
- name: GPU below its limit
  container: {resources: {requests: {nvidia.com/gpu: 1}, limits: {nvidia.com/gpu: 2}}}
  refused: $container.resources.requests
- name: half a GPU
  container: {resources: {limits: {nvidia.com/gpu: 0.5}}}
  refused: $container.resources.limits[nvidia.com/gpu]
- name: resource without a domain
  container: {resources: {limits: {gpu: 1}}}
  refused: $container.resources.limits[gpu]
- name: huge pages
  container: {resources: {limits: {hugepages-2Mi: 4Mi, memory: 1Gi}}}
- name: huge pages alone and split
  container: {resources: {limits: {hugepages-2Mi: 3Mi}}}
  refused: $container.resources $container.resources.limits[hugepages-2Mi]
- name: pod-level resources
  pod: {resources: {limits: {cpu: 1.5}}}
  container: {resources: {limits: {cpu: 1}}}
- name: pod-level resources below the containers'
  pod: {resources: {requests: {cpu: 1}, limits: {memory: 1Gi, ephemeral-storage: 1Gi}}}
  container: {resources: {requests: {cpu: 2}, limits: {memory: 2Gi}}}
  refused: $pod.resources.requests[cpu] $pod.resources.limits[ephemeral-storage] $pod.resources.containers[0][memory].limits
- name: resource claim
  pod: {resourceClaims: [{name: gpu, resourceClaimTemplateName: one-gpu}]}
  container: {resources: {claims: [{name: gpu}]}}
- name: bad resource claims
  pod: {resourceClaims: [{name: gpu}]}
  container: {resources: {claims: [{name: fpga}]}}
  refused: $pod.resourceClaims[0] $container.resources.claims[0]

- name: same variable twice, and an odd name
  container: {env: [{name: A, value: "1"}, {name: A, value: "2"}, {name: "1 odd:name", value: x}]}
- name: number as a variable
  container: {env: [{name: A, value: 1}]}
  refused: $container.env[0].value
  message: put it in quotes
  cluster: refuses
- name: bad variables
  container:
    env:
    - {name: A=B}
    - {name: B, value: x, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
    - {name: C, valueFrom: {}}
    - {name: D, valueFrom: {fieldRef: {fieldPath: spec.image}}}
    - {name: E, valueFrom: {secretKeyRef: {name: Token}}}
    - {name: F, valueFrom: {resourceFieldRef: {resource: limits.gpu}}}
  refused: >-
    $container.env[0].name $container.env[1].valueFrom $container.env[2].valueFrom $container.env[3].valueFrom.fieldRef.fieldPath
    $container.env[4].valueFrom.secretKeyRef.name $container.env[4].valueFrom.secretKeyRef.key $container.env[5].valueFrom.resourceFieldRef.resource
- name: bad envFrom
  container: {envFrom: [{prefix: A_}, {configMapRef: {}}]}
  refused: $container.envFrom $container.envFrom[1].configMapRef.name
- name: same port twice
  container: {ports: [{containerPort: 80}, {containerPort: 80}]}
- name: bad ports
  container: {ports: [{name: a, containerPort: 70000}, {name: a, containerPort: 1}, {name: much-too-long-a-name, containerPort: 2}, {}]}
  refused: $container.ports[0].containerPort $container.ports[1].name $container.ports[2].name $container.ports[3].containerPort
- name: host ports
  pod: {hostNetwork: true}
  container: {ports: [{containerPort: 80, hostPort: 80}, {containerPort: 81, hostPort: 80}, {containerPort: 82}]}
  refused: $container.ports[1].hostPort
- name: bad probes
  container:
    livenessProbe: {exec: {command: [sh]}, tcpSocket: {port: 80}, successThreshold: 2}
    readinessProbe: {periodSeconds: -1}
    startupProbe: {httpGet: {port: 0}}
  refused: >-
    $container.livenessProbe.tcpSocket $container.livenessProbe.successThreshold $container.readinessProbe
    $container.readinessProbe.periodSeconds $container.startupProbe.httpGet.port
- name: bad hooks
  container: {lifecycle: {postStart: {exec: {}}, preStop: {sleep: {seconds: 31}}}}
  refused: $container.lifecycle.postStart.exec.command $container.lifecycle.preStop.sleep
- name: probe on an init container
  pod: {initContainers: [{name: init, image: x, readinessProbe: {tcpSocket: {port: 80}}}]}
  refused: $pod.initContainers[0].readinessProbe

- name: mount without a volume
  container: {volumeMounts: [{name: data, mountPath: /data}]}
  refused: $container.volumeMounts[0].name
- name: bad mounts
  pod: {volumes: [{name: data}]}
  container: {volumeMounts: [{name: data, mountPath: /a, subPath: ../up}, {name: data, mountPath: /a, mountPropagation: Bidirectional}]}
  refused: $container.volumeMounts.subPath $container.volumeMounts[1].mountPath $container.volumeMounts.mountPropagation
- name: duplicate volumes
  pod: {volumes: [{name: data}, {name: data}]}
  refused: $pod.volumes[1].name
- name: volume with two sources
  pod: {volumes: [{name: data, emptyDir: {}, configMap: {name: a}}]}
  container: {volumeMounts: [{name: data, mountPath: /data}]}
  refused: $pod.volumes[0].configMap $container.volumeMounts[0].name
- name: mode in decimal
  pod: {volumes: [{name: data, configMap: {name: a, defaultMode: 755, items: [{key: k, path: /etc/k}]}}]}
  refused: $pod.volumes[0].configMap.defaultMode $pod.volumes[0].configMap.items[0].path
  message: 0777 (octal)
- name: incomplete volumes
  pod:
    volumes:
    - {name: a, secret: {}}
    - {name: b, persistentVolumeClaim: {}}
    - {name: c, nfs: {server: nas, path: data}}
    - {name: d, hostPath: {path: /a/../b}}
    - {name: e, ephemeral: {volumeClaimTemplate: {spec: {}}}}
    - {name: f, csi: {}}
    - {name: g, downwardAPI: {items: [{path: a}]}}
    - {name: H}
  refused: >-
    $pod.volumes[0].secret.secretName $pod.volumes[1].persistentVolumeClaim.claimName $pod.volumes[2].nfs.path $pod.volumes[3].hostPath.path
    $pod.volumes[4].ephemeral.volumeClaimTemplate.spec.accessModes $pod.volumes[4].ephemeral.volumeClaimTemplate.spec.resources[storage]
    $pod.volumes[5].csi.driver $pod.volumes[6].downwardAPI $pod.volumes[7].name
- name: bad projection
  pod:
    volumes:
    - name: all
      projected:
        sources:
        - configMap: {name: a, items: [{key: k, path: same}]}
        - secret: {name: b, items: [{key: k, path: same}]}
        - serviceAccountToken: {path: token, expirationSeconds: 60}
  refused: $pod.volumes[0].projected $pod.volumes[0].projected.sources[2].serviceAccountToken.expirationSeconds
- name: device that is no claim
  pod: {volumes: [{name: data}]}
  container: {volumeDevices: [{name: data, devicePath: /dev/data}]}
  refused: $container.volumeDevices[0].name

- name: scheduling
  pod:
    nodeSelector: {kubernetes.io/arch: amd64}
    tolerations: [{operator: Exists}, {key: gpu, value: "yes", effect: NoExecute, tolerationSeconds: 5}]
    schedulingGates: [{name: example.com/gate}]
    topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, minDomains: 2, labelSelector: {}}]
    affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms: [{matchExpressions: [{key: cores, operator: Gt, values: ["8"]}], matchFields: [{key: metadata.name, operator: NotIn, values: [n1]}]}]
      podAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
        - {topologyKey: zone, labelSelector: {}, namespaceSelector: {}}
        - {topologyKey: zone, labelSelector: {}, namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: data}}}
- name: bad node selector
  pod: {nodeSelector: {gpu: A100 80GB}}
  refused: $pod.nodeSelector
- name: bad tolerations
  pod: {tolerations: [{value: x}, {key: a, operator: Exists, value: x}, {key: a, effect: NoSchedule, tolerationSeconds: 5}]}
  refused: $pod.tolerations[0].operator $pod.tolerations[1].operator $pod.tolerations[2].effect
- name: bad node affinity
  pod:
    affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: In}]}]}
        preferredDuringSchedulingIgnoredDuringExecution: [{weight: 0}]
  refused: >-
    $pod.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms[0].matchExpressions[0].values
    $pod.affinity.nodeAffinity.preferredDuringSchedulingIgnoredDuringExecution[0].weight
- name: bad pod affinity
  pod:
    affinity:
      podAntiAffinity:
        requiredDuringSchedulingIgnoredDuringExecution: [{labelSelector: {matchExpressions: [{key: a, operator: Is}]}}]
        preferredDuringSchedulingIgnoredDuringExecution: [{weight: 101, podAffinityTerm: {topologyKey: zone, matchLabelKeys: [a]}}]
  refused: >-
    $pod.affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution[0].topologyKey
    $pod.affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution[0].labelSelector.matchExpressions[0].operator
    $pod.affinity.podAntiAffinity.preferredDuringSchedulingIgnoredDuringExecution[0].weight
    $pod.affinity.podAntiAffinity.preferredDuringSchedulingIgnoredDuringExecution[0].podAffinityTerm.matchLabelKeys
- name: bad spread
  pod: {topologySpreadConstraints: [{maxSkew: 0, topologyKey: zone, whenUnsatisfiable: ScheduleAnyway, minDomains: 2}]}
  refused: $pod.topologySpreadConstraints[0].maxSkew $pod.topologySpreadConstraints[0].minDomains

- name: own DNS
  pod: {dnsPolicy: None, dnsConfig: {nameservers: [192.0.2.1], searches: [example.com., .]}, hostAliases: [{ip: 192.0.2.2, hostnames: [db]}]}
- name: no DNS
  pod: {dnsPolicy: None}
  refused: $pod.dnsConfig
- name: bad addresses
  pod: {dnsConfig: {nameservers: [dns]}, hostAliases: [{ip: db, hostnames: [DB]}]}
  refused: $pod.dnsConfig.nameservers[0] $pod.hostAliases[0].ip $pod.hostAliases[0].hostnames[0]
- name: bad security contexts
  pod: {securityContext: {runAsUser: -1, seccompProfile: {type: Localhost}}}
  container: {securityContext: {runAsGroup: 4294967296}}
  refused: $pod.securityContext.runAsUser $pod.securityContext.seccompProfile.localhostProfile $container.securityContext.runAsGroup

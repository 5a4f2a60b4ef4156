package jobrules

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

// podScope is what a container can refer to.
type podScope struct {
	pod     *corev1.PodSpec
	volumes map[string]*corev1.Volume
	claims  sets.Set[string]
}

func (f *findings) containers(scope podScope, podPath *field.Path) {
	f.atLeastOne(podPath.Child("containers"), len(scope.pod.Containers), "")
	names := sets.New[string]()
	for i := range scope.pod.Containers {
		container, path := &scope.pod.Containers[i], podPath.Child("containers").Index(i)
		f.container(container, scope, names, path)
		f.handlers(container, scope.pod, path)
	}
	for i := range scope.pod.InitContainers {
		container, path := &scope.pod.InitContainers[i], podPath.Child("initContainers").Index(i)
		f.container(container, scope, names, path)
		if ptr.Deref(container.RestartPolicy, "") == corev1.ContainerRestartPolicyAlways {
			f.handlers(container, scope.pod, path)
			continue
		}
		for name, set := range map[string]bool{
			"lifecycle":      container.Lifecycle != nil,
			"livenessProbe":  container.LivenessProbe != nil,
			"readinessProbe": container.ReadinessProbe != nil,
			"startupProbe":   container.StartupProbe != nil,
		} {
			if set {
				f.add(field.Forbidden(path.Child(name), "an init container may have this only with restartPolicy Always"))
			}
		}
	}
}

func (f *findings) container(container *corev1.Container, scope podScope, names sets.Set[string], path *field.Path) {
	f.identifier(path.Child("name"), container.Name, names, validation.IsDNS1123Label)
	f.required(path.Child("image"), container.Image)
	oneOf(f, path.Child("imagePullPolicy"), &container.ImagePullPolicy, corev1.PullAlways, corev1.PullIfNotPresent, corev1.PullNever)
	oneOf(f, path.Child("terminationMessagePolicy"), &container.TerminationMessagePolicy,
		corev1.TerminationMessageReadFile, corev1.TerminationMessageFallbackToLogsOnError)
	oneOf(f, path.Child("restartPolicy"), container.RestartPolicy,
		corev1.ContainerRestartPolicyAlways, corev1.ContainerRestartPolicyNever, corev1.ContainerRestartPolicyOnFailure)

	f.ports(container.Ports, path.Child("ports"))
	f.env(container.Env, path.Child("env"))
	f.envFrom(container.EnvFrom, path.Child("envFrom"))
	f.mounts(container, scope.volumes, path)
	f.resources(&container.Resources, containerResourceName, path.Child("resources"))
	for i, claim := range container.Resources.Claims {
		if !scope.claims.Has(claim.Name) {
			f.add(notFound(path.Child("resources", "claims").Index(i), claim.Name, "must name one of the pod's resourceClaims"))
		}
	}
	f.containerSecurityContext(container.SecurityContext, path.Child("securityContext"))
}

func notFound(path *field.Path, value, detail string) *field.Error {
	err := field.NotFound(path, value)
	err.Detail = detail
	return err
}

func (f *findings) ports(ports []corev1.ContainerPort, path *field.Path) {
	names := sets.New[string]()
	for i, port := range ports {
		path := path.Index(i)
		if port.Name != "" {
			f.identifier(path.Child("name"), port.Name, names, validation.IsValidPortName)
		}
		f.port(path.Child("containerPort"), intstr.FromInt32(port.ContainerPort))
		if port.HostPort != 0 {
			f.port(path.Child("hostPort"), intstr.FromInt32(port.HostPort))
		}
		oneOf(f, path.Child("protocol"), &port.Protocol, corev1.ProtocolSCTP, corev1.ProtocolTCP, corev1.ProtocolUDP)
	}
}

func (f *findings) port(path *field.Path, port intstr.IntOrString) {
	if port.Type == intstr.String {
		f.required(path, port.StrVal, validation.IsValidPortName)
		return
	}
	f.invalid(path, port.IntVal, validation.IsValidPortNum(int(port.IntVal))...)
}

func (f *findings) env(variables []corev1.EnvVar, path *field.Path) {
	for i, variable := range variables {
		f.required(path.Index(i).Child("name"), variable.Name, validation.IsRelaxedEnvVarName)
		source := variable.ValueFrom
		if source == nil {
			continue
		}
		path := path.Index(i).Child("valueFrom")
		if variable.Value != "" {
			f.invalid(path, field.OmitValueType{}, "may not be specified when `value` is not empty")
		}
		f.exactlyOne(path, "`fieldRef`, `resourceFieldRef`, `configMapKeyRef`, `secretKeyRef`, `fileKeyRef`",
			source.FieldRef != nil, source.ResourceFieldRef != nil, source.ConfigMapKeyRef != nil, source.SecretKeyRef != nil, source.FileKeyRef != nil)
		f.fieldRef(source.FieldRef, path.Child("fieldRef"),
			"spec.nodeName", "spec.host", "spec.serviceAccountName", "status.hostIP", "status.hostIPs", "status.podIP", "status.podIPs")
		f.resourceFieldRef(source.ResourceFieldRef, path.Child("resourceFieldRef"))
		if ref := source.ConfigMapKeyRef; ref != nil {
			f.keyRef(ref.Name, ref.Key, path.Child("configMapKeyRef"))
		}
		if ref := source.SecretKeyRef; ref != nil {
			f.keyRef(ref.Name, ref.Key, path.Child("secretKeyRef"))
		}
	}
}

func (f *findings) keyRef(name, key string, path *field.Path) {
	f.required(path.Child("name"), name, validation.IsDNS1123Subdomain)
	f.required(path.Child("key"), key, validation.IsConfigMapKey)
}

func (f *findings) envFrom(sources []corev1.EnvFromSource, path *field.Path) {
	// Kubernetes checks these names as it does a generateName, so a trailing dash passes.
	objectName := func(name string) []string { return apivalidation.NameIsDNSSubdomain(name, true) }
	for i, source := range sources {
		f.optional(path.Index(i).Child("prefix"), source.Prefix, validation.IsRelaxedEnvVarName)
		f.exactlyOne(path, "`configMapRef`, `secretRef`", source.ConfigMapRef != nil, source.SecretRef != nil)
		if ref := source.ConfigMapRef; ref != nil {
			f.required(path.Index(i).Child("configMapRef", "name"), ref.Name, objectName)
		}
		if ref := source.SecretRef; ref != nil {
			f.required(path.Index(i).Child("secretRef", "name"), ref.Name, objectName)
		}
	}
}

// fieldRef checks a downward API reference, which may name the pod's identity, one of its labels or
// annotations, or one of the other fields.
func (f *findings) fieldRef(ref *corev1.ObjectFieldSelector, path *field.Path, otherFields ...string) {
	if ref == nil {
		return
	}
	if ref.APIVersion != "v1" {
		f.invalid(path.Child("fieldPath"), ref.FieldPath, "needs `apiVersion` v1")
	}
	name, rest, _ := strings.Cut(ref.FieldPath, "['")
	key, subscripted := strings.CutSuffix(rest, "']")
	switch {
	case subscripted && name == "metadata.labels":
		f.required(path, key, validation.IsQualifiedName)
	case subscripted && name == "metadata.annotations":
		f.required(path, strings.ToLower(key), validation.IsQualifiedName)
	default:
		oneOf(f, path.Child("fieldPath"), &ref.FieldPath, slices.Concat([]string{"metadata.name", "metadata.namespace", "metadata.uid"}, otherFields)...)
	}
}

func (f *findings) resourceFieldRef(ref *corev1.ResourceFieldSelector, path *field.Path) {
	if ref == nil {
		return
	}
	list, name, _ := strings.Cut(ref.Resource, ".")
	if list != "limits" && list != "requests" || !isComputeResource(corev1.ResourceName(name)) {
		f.invalid(path.Child("resource"), ref.Resource, "must be `limits.` or `requests.` followed by cpu, memory, ephemeral-storage or hugepages-<size>")
	}
}

// handlers checks probes and lifecycle hooks.
func (f *findings) handlers(container *corev1.Container, pod *corev1.PodSpec, path *field.Path) {
	f.probe(container.LivenessProbe, false, path.Child("livenessProbe"))
	f.probe(container.StartupProbe, false, path.Child("startupProbe"))
	f.probe(container.ReadinessProbe, true, path.Child("readinessProbe"))
	if container.Lifecycle != nil {
		f.hook(container.Lifecycle.PostStart, pod, path.Child("lifecycle", "postStart"))
		f.hook(container.Lifecycle.PreStop, pod, path.Child("lifecycle", "preStop"))
	}
}

func (f *findings) probe(probe *corev1.Probe, readiness bool, path *field.Path) {
	if probe == nil {
		return
	}
	f.handler(probe.ProbeHandler, nil, path)
	nonNegative(f, path.Child("initialDelaySeconds"), &probe.InitialDelaySeconds)
	nonNegative(f, path.Child("timeoutSeconds"), &probe.TimeoutSeconds)
	nonNegative(f, path.Child("periodSeconds"), &probe.PeriodSeconds)
	nonNegative(f, path.Child("successThreshold"), &probe.SuccessThreshold)
	nonNegative(f, path.Child("failureThreshold"), &probe.FailureThreshold)
	if !readiness && probe.SuccessThreshold != 1 {
		f.invalid(path.Child("successThreshold"), probe.SuccessThreshold, "must be 1")
	}
	if grace := probe.TerminationGracePeriodSeconds; grace != nil && (readiness || *grace <= 0) {
		f.invalid(path.Child("terminationGracePeriodSeconds"), *grace, "must be greater than 0, and not be set on a readiness probe")
	}
}

func (f *findings) hook(hook *corev1.LifecycleHandler, pod *corev1.PodSpec, path *field.Path) {
	if hook == nil {
		return
	}
	f.handler(corev1.ProbeHandler{Exec: hook.Exec, HTTPGet: hook.HTTPGet, TCPSocket: hook.TCPSocket}, hook.Sleep, path)
	if sleep := hook.Sleep; sleep != nil && (sleep.Seconds < 0 || sleep.Seconds > ptr.Deref(pod.TerminationGracePeriodSeconds, sleep.Seconds)) {
		f.invalid(path.Child("sleep"), sleep.Seconds, "must be between 0 and terminationGracePeriodSeconds")
	}
}

func (f *findings) handler(handler corev1.ProbeHandler, sleep *corev1.SleepAction, path *field.Path) {
	var actions []*field.Path
	action := func(name string) *field.Path {
		actions = append(actions, path.Child(name))
		return path.Child(name)
	}
	if handler.Exec != nil {
		f.atLeastOne(action("exec").Child("command"), len(handler.Exec.Command), "")
	}
	if get := handler.HTTPGet; get != nil {
		path := action("httpGet")
		f.port(path.Child("port"), get.Port)
		oneOf(f, path.Child("scheme"), &get.Scheme, corev1.URISchemeHTTP, corev1.URISchemeHTTPS)
		for _, header := range get.HTTPHeaders {
			f.required(path.Child("httpHeaders"), header.Name, validation.IsHTTPHeaderName)
		}
	}
	if handler.TCPSocket != nil {
		f.port(action("tcpSocket").Child("port"), handler.TCPSocket.Port)
	}
	if handler.GRPC != nil {
		f.port(action("grpc").Child("port"), intstr.FromInt32(handler.GRPC.Port))
	}
	if sleep != nil {
		action("sleep")
	}

	if len(actions) == 0 {
		f.add(field.Required(path, "must specify a handler type").WithOrigin(OriginEmptyUnion))
		return
	}
	for _, extra := range actions[1:] {
		f.add(field.Forbidden(extra, "may not specify more than 1 handler type"))
	}
}

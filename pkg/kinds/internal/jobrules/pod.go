package jobrules

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

const (
	maxNameservers = 3
	maxSearches    = 32
)

func (f *findings) podTemplate(template *corev1.PodTemplateSpec, path *field.Path) {
	// Kubernetes leaves "metadata" out of these paths.
	f.add(metavalidation.ValidateLabels(template.Labels, path.Child("labels"))...)
	f.add(apivalidation.ValidateAnnotations(template.Annotations, path.Child("annotations"))...)
	if cost, set := template.Annotations[corev1.PodDeletionCost]; set {
		if _, err := strconv.ParseInt(cost, 10, 32); err != nil {
			f.invalid(path.Child("annotations").Key(corev1.PodDeletionCost), cost, "must be a 32-bit integer")
		}
	}

	pod, path := &template.Spec, path.Child("spec")
	f.optional(path.Child("serviceAccountName"), pod.ServiceAccountName, validation.IsDNS1123Subdomain)
	f.optional(path.Child("priorityClassName"), pod.PriorityClassName, validation.IsDNS1123Subdomain)
	if pod.RuntimeClassName != nil {
		f.required(path.Child("runtimeClassName"), *pod.RuntimeClassName, validation.IsDNS1123Subdomain)
	}
	if pod.ActiveDeadlineSeconds != nil {
		f.between(path.Child("activeDeadlineSeconds"), *pod.ActiveDeadlineSeconds, 1, math.MaxInt32)
	}
	if pod.OS != nil {
		oneOf(f, path.Child("os"), &pod.OS.Name, corev1.Linux, corev1.Windows)
	}
	if len(pod.EphemeralContainers) > 0 {
		f.add(field.Forbidden(path.Child("ephemeralContainers"), "a pod template cannot have ephemeral containers"))
	}
	for i, gate := range pod.ReadinessGates {
		f.required(path.Child("readinessGates").Index(i).Child("conditionType"), string(gate.ConditionType), validation.IsQualifiedName)
	}

	f.containers(podScope{
		pod:     pod,
		volumes: f.volumes(pod.Volumes, path.Child("volumes")),
		claims:  f.resourceClaims(pod.ResourceClaims, path.Child("resourceClaims")),
	}, path)
	f.podResources(pod, path)
	f.podNetwork(pod, path)
	f.podSecurityContext(pod, path.Child("securityContext"))
	f.scheduling(pod, path)
}

func (f *findings) resourceClaims(claims []corev1.PodResourceClaim, path *field.Path) sets.Set[string] {
	names := sets.New[string]()
	for i, claim := range claims {
		path := path.Index(i)
		f.identifier(path.Child("name"), claim.Name, names, validation.IsDNS1123Label)
		f.exactlyOne(path, "`resourceClaimName`, `resourceClaimTemplateName`", claim.ResourceClaimName != nil, claim.ResourceClaimTemplateName != nil)
		f.optional(path.Child("resourceClaimName"), ptr.Deref(claim.ResourceClaimName, ""), validation.IsDNS1123Subdomain)
		f.optional(path.Child("resourceClaimTemplateName"), ptr.Deref(claim.ResourceClaimTemplateName, ""), validation.IsDNS1123Subdomain)
	}
	return names
}

func (f *findings) podNetwork(pod *corev1.PodSpec, path *field.Path) {
	f.optional(path.Child("hostname"), pod.Hostname, validation.IsDNS1123Label)
	f.optional(path.Child("subdomain"), pod.Subdomain, validation.IsDNS1123Label)
	for i, alias := range pod.HostAliases {
		path := path.Child("hostAliases").Index(i)
		f.ip(path.Child("ip"), alias.IP)
		for j, hostname := range alias.Hostnames {
			f.required(path.Child("hostnames").Index(j), hostname, validation.IsDNS1123Subdomain)
		}
	}
	oneOf(f, path.Child("dnsPolicy"), &pod.DNSPolicy, corev1.DNSClusterFirstWithHostNet, corev1.DNSClusterFirst, corev1.DNSDefault, corev1.DNSNone)
	f.dnsConfig(pod.DNSConfig, pod.DNSPolicy, path.Child("dnsConfig"))

	hostPorts := sets.New[string]()
	for i, container := range pod.Containers {
		for j, port := range container.Ports {
			if port.HostPort == 0 {
				continue
			}
			path := path.Child("containers").Index(i).Child("ports").Index(j).Child("hostPort")
			f.unique(path, fmt.Sprintf("%s/%s/%d", port.Protocol, port.HostIP, port.HostPort), hostPorts)
			if pod.HostNetwork && port.HostPort != port.ContainerPort {
				f.invalid(path, port.HostPort, "must match `containerPort` when `hostNetwork` is true")
			}
		}
	}
}

func (f *findings) ip(path *field.Path, address string) {
	const strict = false
	f.add(validation.IsValidIPForLegacyField(path, address, strict, nil)...)
}

func (f *findings) dnsConfig(config *corev1.PodDNSConfig, policy corev1.DNSPolicy, path *field.Path) {
	if config == nil {
		if policy == corev1.DNSNone {
			f.add(field.Required(path, "when `dnsPolicy` is None"))
		}
		return
	}
	if policy == corev1.DNSNone && len(config.Nameservers) == 0 {
		f.add(field.Required(path.Child("nameservers"), "when `dnsPolicy` is None"))
	}
	f.atMost(path.Child("nameservers"), len(config.Nameservers), maxNameservers)
	for i, address := range config.Nameservers {
		f.ip(path.Child("nameservers").Index(i), address)
	}
	f.atMost(path.Child("searches"), len(config.Searches), maxSearches)
	for i, domain := range config.Searches {
		f.optional(path.Child("searches").Index(i), strings.TrimSuffix(domain, "."), validation.IsDNS1123SubdomainWithUnderscore)
	}
	for i, option := range config.Options {
		f.required(path.Child("options").Index(i), option.Name)
	}
}

func (f *findings) podSecurityContext(pod *corev1.PodSpec, path *field.Path) {
	if pod.HostPID && ptr.Deref(pod.ShareProcessNamespace, false) {
		f.invalid(path.Child("shareProcessNamespace"), true, "cannot be combined with hostPID")
	}
	security := pod.SecurityContext
	if security == nil {
		return
	}
	f.unixID(path.Child("runAsUser"), security.RunAsUser)
	f.unixID(path.Child("runAsGroup"), security.RunAsGroup)
	f.unixID(path.Child("fsGroup"), security.FSGroup)
	for i, group := range security.SupplementalGroups {
		f.unixID(path.Child("supplementalGroups").Index(i), &group)
	}
	oneOf(f, path.Child("fsGroupChangePolicy"), security.FSGroupChangePolicy, corev1.FSGroupChangeAlways, corev1.FSGroupChangeOnRootMismatch)
	oneOf(f, path.Child("supplementalGroupsPolicy"), security.SupplementalGroupsPolicy, corev1.SupplementalGroupsPolicyMerge, corev1.SupplementalGroupsPolicyStrict)
	sysctls := sets.New[string]()
	for i, sysctl := range security.Sysctls {
		f.identifier(path.Child("sysctls").Index(i).Child("name"), sysctl.Name, sysctls)
	}
	f.profiles(security.SeccompProfile, security.AppArmorProfile, path)
}

func (f *findings) containerSecurityContext(security *corev1.SecurityContext, path *field.Path) {
	if security == nil {
		return
	}
	f.unixID(path.Child("runAsUser"), security.RunAsUser)
	f.unixID(path.Child("runAsGroup"), security.RunAsGroup)
	oneOf(f, path.Child("procMount"), security.ProcMount, corev1.DefaultProcMount, corev1.UnmaskedProcMount)
	if ptr.Deref(security.Privileged, false) && !ptr.Deref(security.AllowPrivilegeEscalation, true) {
		f.invalid(path, field.OmitValueType{}, "cannot set `allowPrivilegeEscalation` to false and `privileged` to true")
	}
	f.profiles(security.SeccompProfile, security.AppArmorProfile, path)
}

func (f *findings) unixID(path *field.Path, id *int64) {
	if id != nil {
		f.between(path, *id, 0, math.MaxInt32)
	}
}

func (f *findings) profiles(seccomp *corev1.SeccompProfile, appArmor *corev1.AppArmorProfile, path *field.Path) {
	if seccomp != nil {
		f.profile(string(seccomp.Type), seccomp.LocalhostProfile, path.Child("seccompProfile"))
	}
	if appArmor != nil {
		f.profile(string(appArmor.Type), appArmor.LocalhostProfile, path.Child("appArmorProfile"))
	}
}

func (f *findings) profile(profileType string, localhostProfile *string, path *field.Path) {
	oneOf(f, path.Child("type"), &profileType, "Localhost", "RuntimeDefault", "Unconfined")
	if (profileType == "Localhost") != (localhostProfile != nil) {
		f.invalid(path.Child("localhostProfile"), ptr.Deref(localhostProfile, ""), "must be set if and only if `type` is Localhost")
	}
}

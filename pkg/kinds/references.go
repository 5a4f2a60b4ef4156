package kinds

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
)

// Every namespace of a cluster has its own objects of these names, so they never travel.
const (
	defaultServiceAccount = "default"
	rootCAConfigMap       = "kube-root-ca.crt"
)

// Dependencies returns, in a stable order, the ConfigMaps, Secrets, ServiceAccounts and ResourceClaimTemplates
// that pods name. One is optional only if every reference to it is.
func Dependencies(pods ...*corev1.PodSpec) []workload.Dependency {
	found := references{}
	for _, pod := range pods {
		if account := ServiceAccount(pod); account != defaultServiceAccount {
			found.add("ServiceAccount", account, nil)
		}
		for _, secret := range pod.ImagePullSecrets {
			// The kubelet tries the pull without a missing one.
			found.add("Secret", secret.Name, new(true))
		}
		for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
			found.addEnvironment(&container)
		}
		for _, volume := range pod.Volumes {
			found.addVolume(&volume.VolumeSource)
		}
		for _, claim := range pod.ResourceClaims {
			found.add("ResourceClaimTemplate", orZero(claim.ResourceClaimTemplateName), nil)
		}
	}
	return found.dependencies()
}

// MergeDependencies returns each of them once, in the order of Dependencies.
func MergeDependencies(some, others []workload.Dependency) []workload.Dependency {
	found := references{}
	for _, dependency := range slices.Concat(some, others) {
		found.add(dependency.Kind, dependency.Name, &dependency.Optional)
	}
	return found.dependencies()
}

func (r references) dependencies() []workload.Dependency {
	delete(r, reference{"ConfigMap", rootCAConfigMap})
	var dependencies []workload.Dependency
	for _, ref := range slices.SortedFunc(maps.Keys(r), func(a, b reference) int {
		return cmp.Or(cmp.Compare(a.kind, b.kind), cmp.Compare(a.name, b.name))
	}) {
		dependencies = append(dependencies, workload.Dependency{Kind: ref.kind, Name: ref.name, Optional: r[ref]})
	}
	return dependencies
}

// Claims returns, in order, the PersistentVolumeClaims that pods name.
func Claims(pods ...*corev1.PodSpec) []string {
	var claims []string
	for _, pod := range pods {
		for _, volume := range pod.Volumes {
			if source := volume.PersistentVolumeClaim; source != nil {
				claims = append(claims, source.ClaimName)
			}
		}
	}
	slices.Sort(claims)
	return slices.Compact(claims)
}

// ServiceAccount returns the name of the account that a pod runs as.
func ServiceAccount(pod *corev1.PodSpec) string {
	return cmp.Or(pod.ServiceAccountName, pod.DeprecatedServiceAccount, defaultServiceAccount)
}

type reference struct{ kind, name string }

// references records whether each object is optional.
type references map[reference]bool

func (r references) add(kind, name string, optional *bool) {
	if name == "" {
		return
	}
	optionalSoFar, seen := r[reference{kind, name}]
	r[reference{kind, name}] = ptr.Deref(optional, false) && (optionalSoFar || !seen)
}

func (r references) addEnvironment(container *corev1.Container) {
	for _, source := range container.EnvFrom {
		if ref := source.ConfigMapRef; ref != nil {
			r.add("ConfigMap", ref.Name, ref.Optional)
		}
		if ref := source.SecretRef; ref != nil {
			r.add("Secret", ref.Name, ref.Optional)
		}
	}
	for _, variable := range container.Env {
		source := ptr.Deref(variable.ValueFrom, corev1.EnvVarSource{})
		if ref := source.ConfigMapKeyRef; ref != nil {
			r.add("ConfigMap", ref.Name, ref.Optional)
		}
		if ref := source.SecretKeyRef; ref != nil {
			r.add("Secret", ref.Name, ref.Optional)
		}
	}
}

func (r references) addVolume(volume *corev1.VolumeSource) {
	if source := volume.ConfigMap; source != nil {
		r.add("ConfigMap", source.Name, source.Optional)
	}
	if source := volume.Secret; source != nil {
		r.add("Secret", source.SecretName, source.Optional)
	}
	for _, projection := range orZero(volume.Projected).Sources {
		if source := projection.ConfigMap; source != nil {
			r.add("ConfigMap", source.Name, source.Optional)
		}
		if source := projection.Secret; source != nil {
			r.add("Secret", source.Name, source.Optional)
		}
	}
	r.add("Secret", orZero(volume.AzureFile).SecretName, nil)
	for _, credential := range []*corev1.LocalObjectReference{
		orZero(volume.CSI).NodePublishSecretRef,
		orZero(volume.CephFS).SecretRef,
		orZero(volume.Cinder).SecretRef,
		orZero(volume.FlexVolume).SecretRef,
		orZero(volume.ISCSI).SecretRef,
		orZero(volume.RBD).SecretRef,
		orZero(volume.ScaleIO).SecretRef,
		orZero(volume.StorageOS).SecretRef,
	} {
		r.add("Secret", orZero(credential).Name, nil)
	}
}

func orZero[T any](pointer *T) (value T) {
	return ptr.Deref(pointer, value)
}

package kinds

import (
	"path"
	"reflect"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

const defaultTokenSeconds = 3600

// defaultPodObject has the defaults of a pod template. They are fewer than those of a pod.
func defaultPodObject(content map[string]any, t reflect.Type) {
	switch t {
	case reflect.TypeFor[corev1.PodTemplateSpec]():
		fill(content, "spec", map[string]any{})
	case reflect.TypeFor[corev1.PodSpec]():
		fillZero(content, "dnsPolicy", string(corev1.DNSClusterFirst))
		fillZero(content, "restartPolicy", string(corev1.RestartPolicyAlways))
		fillZero(content, "schedulerName", corev1.DefaultSchedulerName)
		fill(content, "securityContext", map[string]any{})
		fill(content, "terminationGracePeriodSeconds", int64(corev1.DefaultTerminationGracePeriodSeconds))
		alignServiceAccount(content)
	case reflect.TypeFor[corev1.Container]():
		fillZero(content, "imagePullPolicy", pullPolicy(content["image"]))
		fillZero(content, "terminationMessagePath", corev1.TerminationMessagePathDefault)
		fillZero(content, "terminationMessagePolicy", string(corev1.TerminationMessageReadFile))
	case reflect.TypeFor[corev1.ResourceList]():
		for name, quantity := range content {
			if rounded := canonicalQuantity(quantity, true); rounded != nil {
				content[name] = rounded
			}
		}
	case reflect.TypeFor[corev1.ContainerPort]():
		fillZero(content, "protocol", string(corev1.ProtocolTCP))
	case reflect.TypeFor[corev1.Probe]():
		fillZero(content, "timeoutSeconds", int64(1))
		fillZero(content, "periodSeconds", int64(10))
		fillZero(content, "successThreshold", int64(1))
		fillZero(content, "failureThreshold", int64(3))
	case reflect.TypeFor[corev1.HTTPGetAction]():
		fillZero(content, "path", "/")
		fillZero(content, "scheme", string(corev1.URISchemeHTTP))
	case reflect.TypeFor[corev1.GRPCAction]():
		fill(content, "service", "")
	case reflect.TypeFor[corev1.ObjectFieldSelector]():
		fillZero(content, "apiVersion", "v1")
	case reflect.TypeFor[corev1.FileKeySelector]():
		fill(content, "optional", false)
	default:
		defaultVolumeObject(content, t)
	}
}

func defaultVolumeObject(content map[string]any, t reflect.Type) {
	switch t {
	case reflect.TypeFor[corev1.Volume]():
		// Any other field is a source, even one that is newer than the Go type.
		for name, source := range content {
			if name != "name" && source != nil {
				return
			}
		}
		content["emptyDir"] = map[string]any{}
	case reflect.TypeFor[corev1.ConfigMapVolumeSource](), reflect.TypeFor[corev1.SecretVolumeSource](),
		reflect.TypeFor[corev1.DownwardAPIVolumeSource](), reflect.TypeFor[corev1.ProjectedVolumeSource]():
		fill(content, "defaultMode", int64(corev1.ConfigMapVolumeSourceDefaultMode))
	case reflect.TypeFor[corev1.ServiceAccountTokenProjection]():
		fill(content, "expirationSeconds", int64(defaultTokenSeconds))
	case reflect.TypeFor[corev1.HostPathVolumeSource]():
		fill(content, "type", string(corev1.HostPathUnset))
	case reflect.TypeFor[corev1.PersistentVolumeClaimSpec]():
		fill(content, "volumeMode", string(corev1.PersistentVolumeFilesystem))
	case reflect.TypeFor[corev1.ImageVolumeSource]():
		fillZero(content, "pullPolicy", pullPolicy(content["reference"]))
	case reflect.TypeFor[corev1.ISCSIVolumeSource]():
		fillZero(content, "iscsiInterface", "default")
	case reflect.TypeFor[corev1.RBDVolumeSource]():
		fillZero(content, "pool", "rbd")
		fillZero(content, "user", "admin")
		fillZero(content, "keyring", "/etc/ceph/keyring")
	case reflect.TypeFor[corev1.ScaleIOVolumeSource]():
		fillZero(content, "storageMode", "ThinProvisioned")
		fillZero(content, "fsType", "xfs")
	case reflect.TypeFor[corev1.AzureDiskVolumeSource]():
		fill(content, "cachingMode", string(corev1.AzureDataDiskCachingReadWrite))
		fill(content, "kind", string(corev1.AzureSharedBlobDisk))
		fill(content, "fsType", "ext4")
		fill(content, "readOnly", false)
	}
}

// alignServiceAccount makes serviceAccount the alias of serviceAccountName that it is on a cluster.
func alignServiceAccount(pod map[string]any) {
	if alias, _ := pod["serviceAccount"].(string); alias != "" {
		fillZero(pod, "serviceAccountName", alias)
	}
	_, aliasIsText := pod["serviceAccount"].(string)
	if name, _ := pod["serviceAccountName"].(string); name != "" && (aliasIsText || pod["serviceAccount"] == nil) {
		pod["serviceAccount"] = name
	}
}

// pullPolicy is Always for the tag "latest", which an image without a tag or digest implies.
func pullPolicy(image any) string {
	reference, _ := image.(string)
	name, _, pinned := strings.Cut(reference, "@")
	if _, tag, tagged := strings.Cut(path.Base(name), ":"); tag == "latest" || name != "" && !tagged && !pinned {
		return string(corev1.PullAlways)
	}
	return string(corev1.PullIfNotPresent)
}

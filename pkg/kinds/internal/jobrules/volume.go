package jobrules

import (
	"reflect"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

const (
	minTokenSeconds = 10 * 60
	maxTokenSeconds = 1 << 32
)

// volumes returns the volumes that can be mounted. As on a cluster, an invalid one cannot.
func (f *findings) volumes(volumes []corev1.Volume, path *field.Path) map[string]*corev1.Volume {
	valid := map[string]*corev1.Volume{}
	for i := range volumes {
		volume, path, before := &volumes[i], path.Index(i), len(f.errs)
		f.required(path.Child("name"), volume.Name, validation.IsDNS1123Label)
		if valid[volume.Name] != nil {
			f.add(field.Duplicate(path.Child("name"), volume.Name))
		}
		if sources := volumeSources(&volume.VolumeSource); len(sources) > 1 {
			for _, extra := range sources[1:] {
				f.add(field.Forbidden(path.Child(extra), "may not specify more than 1 volume type"))
			}
		} else {
			f.volumeSource(&volume.VolumeSource, path)
		}
		if len(f.errs) == before {
			valid[volume.Name] = volume
		}
	}
	return valid
}

// volumeSources names the sources that are set, with emptyDir first, as a cluster counts them.
func volumeSources(source *corev1.VolumeSource) []string {
	var names []string
	if source.EmptyDir != nil {
		names = append(names, "emptyDir")
	}
	for member, value := range reflect.ValueOf(source).Elem().Fields() {
		if value.IsZero() {
			continue
		}
		if name, _, _ := strings.Cut(member.Tag.Get("json"), ","); name != "emptyDir" {
			names = append(names, name)
		}
	}
	return names
}

// volumeSource checks the sources in common use. Those of single vendors are left to the cluster.
func (f *findings) volumeSource(source *corev1.VolumeSource, path *field.Path) {
	switch {
	case source.EmptyDir != nil:
		if limit := source.EmptyDir.SizeLimit; limit != nil && limit.Sign() < 0 {
			f.invalid(path.Child("emptyDir", "sizeLimit"), limit.String(), "must be greater than or equal to 0")
		}
	case source.HostPath != nil:
		f.required(path.Child("hostPath", "path"), source.HostPath.Path, noBacksteps)
		oneOf(f, path.Child("hostPath", "type"), source.HostPath.Type, corev1.HostPathUnset, corev1.HostPathBlockDev, corev1.HostPathCharDev,
			corev1.HostPathDirectory, corev1.HostPathDirectoryOrCreate, corev1.HostPathFile, corev1.HostPathFileOrCreate, corev1.HostPathSocket)
	case source.ConfigMap != nil:
		f.required(path.Child("configMap", "name"), source.ConfigMap.Name)
		f.fileMode(path.Child("configMap", "defaultMode"), source.ConfigMap.DefaultMode)
		f.keyFiles(source.ConfigMap.Items, path.Child("configMap"))
	case source.Secret != nil:
		f.required(path.Child("secret", "secretName"), source.Secret.SecretName)
		f.fileMode(path.Child("secret", "defaultMode"), source.Secret.DefaultMode)
		f.keyFiles(source.Secret.Items, path.Child("secret"))
	case source.DownwardAPI != nil:
		f.fileMode(path.Child("downwardAPI", "defaultMode"), source.DownwardAPI.DefaultMode)
		f.downwardFiles(source.DownwardAPI.Items, path.Child("downwardAPI"))
	case source.Projected != nil:
		f.projections(source.Projected, path.Child("projected"))
	case source.PersistentVolumeClaim != nil:
		f.required(path.Child("persistentVolumeClaim", "claimName"), source.PersistentVolumeClaim.ClaimName)
	case source.Ephemeral != nil:
		f.claimTemplate(source.Ephemeral.VolumeClaimTemplate, path.Child("ephemeral", "volumeClaimTemplate"))
	case source.CSI != nil:
		f.required(path.Child("csi", "driver"), strings.ToLower(source.CSI.Driver), validation.IsDNS1123Subdomain)
	case source.NFS != nil:
		f.required(path.Child("nfs", "server"), source.NFS.Server)
		if !strings.HasPrefix(source.NFS.Path, "/") {
			f.invalid(path.Child("nfs", "path"), source.NFS.Path, "must be an absolute path")
		}
	}
}

func (f *findings) claimTemplate(template *corev1.PersistentVolumeClaimTemplate, path *field.Path) {
	if template == nil {
		f.add(field.Required(path, ""))
		return
	}
	spec, path := &template.Spec, path.Child("spec")
	f.atLeastOne(path.Child("accessModes"), len(spec.AccessModes), "")
	for _, mode := range spec.AccessModes {
		oneOf(f, path.Child("accessModes"), &mode, corev1.ReadOnlyMany, corev1.ReadWriteMany, corev1.ReadWriteOnce, corev1.ReadWriteOncePod)
	}
	if spec.Resources.Requests.Storage().Sign() <= 0 {
		f.add(field.Required(path.Child("resources").Key(string(corev1.ResourceStorage)), "a request greater than 0"))
	}
	oneOf(f, path.Child("volumeMode"), spec.VolumeMode, corev1.PersistentVolumeBlock, corev1.PersistentVolumeFilesystem)
}

func (f *findings) fileMode(path *field.Path, mode *int32) {
	if mode != nil && (*mode < 0 || *mode > 0o777) {
		f.invalid(path, *mode, "must be between 0 and 0777 (octal), which is 511 in decimal")
	}
}

func (f *findings) file(name string, mode *int32, path *field.Path) {
	f.required(path.Child("path"), name, descendingPath)
	if strings.HasPrefix(name, "..") && !strings.HasPrefix(name, "../") {
		f.invalid(path.Child("path"), name, "must not start with '..'")
	}
	f.fileMode(path.Child("mode"), mode)
}

// keyFiles returns the names of the files.
func (f *findings) keyFiles(items []corev1.KeyToPath, source *field.Path) (files []string) {
	for i, item := range items {
		path := source.Child("items").Index(i)
		f.required(path.Child("key"), item.Key)
		f.file(item.Path, item.Mode, path)
		files = append(files, item.Path)
	}
	return files
}

// downwardFiles returns the names of the files.
func (f *findings) downwardFiles(items []corev1.DownwardAPIVolumeFile, source *field.Path) (files []string) {
	for _, item := range items {
		f.file(item.Path, item.Mode, source)
		f.exactlyOne(source, "`fieldRef`, `resourceFieldRef`", item.FieldRef != nil, item.ResourceFieldRef != nil)
		f.fieldRef(item.FieldRef, source.Child("fieldRef"), "metadata.labels", "metadata.annotations")
		if ref := item.ResourceFieldRef; ref != nil {
			f.required(source.Child("resourceFieldRef", "containerName"), ref.ContainerName)
			f.resourceFieldRef(ref, source.Child("resourceFieldRef"))
		}
		files = append(files, item.Path)
	}
	return files
}

func (f *findings) projections(volume *corev1.ProjectedVolumeSource, volumePath *field.Path) {
	f.fileMode(volumePath.Child("defaultMode"), volume.DefaultMode)
	var files []string
	for i, source := range volume.Sources {
		path := volumePath.Child("sources").Index(i)
		if source.ConfigMap != nil {
			f.required(path.Child("configMap", "name"), source.ConfigMap.Name)
			files = append(files, f.keyFiles(source.ConfigMap.Items, path.Child("configMap"))...)
		}
		if source.Secret != nil {
			f.required(path.Child("secret", "name"), source.Secret.Name)
			files = append(files, f.keyFiles(source.Secret.Items, path.Child("secret"))...)
		}
		if source.DownwardAPI != nil {
			files = append(files, f.downwardFiles(source.DownwardAPI.Items, path.Child("downwardAPI"))...)
		}
		if token := source.ServiceAccountToken; token != nil {
			f.required(volumePath.Child("path"), token.Path)
			if seconds := ptr.Deref(token.ExpirationSeconds, minTokenSeconds); seconds < minTokenSeconds || seconds > maxTokenSeconds {
				f.invalid(path.Child("serviceAccountToken", "expirationSeconds"), seconds, "must be between 10 minutes and 2^32 seconds")
			}
		}
	}
	seen := sets.New[string]()
	for _, file := range files {
		f.unique(volumePath, file, seen)
	}
}

func (f *findings) mounts(container *corev1.Container, volumes map[string]*corev1.Volume, containerPath *field.Path) {
	const noSuchVolume = "must name one of the pod's valid volumes"
	privileged := container.SecurityContext != nil && ptr.Deref(container.SecurityContext.Privileged, false)

	list, mountPaths := containerPath.Child("volumeMounts"), sets.New[string]()
	for i, mount := range container.VolumeMounts {
		path := list.Index(i)
		if volumes[mount.Name] == nil {
			f.add(notFound(path.Child("name"), mount.Name, noSuchVolume))
		}
		f.identifier(path.Child("mountPath"), mount.MountPath, mountPaths)
		if mount.SubPath != "" && mount.SubPathExpr != "" {
			f.invalid(path.Child("subPathExpr"), mount.SubPathExpr, "cannot be combined with subPath")
		}
		// Kubernetes leaves the index out of these paths.
		f.optional(list.Child("subPath"), mount.SubPath, descendingPath)
		f.optional(list.Child("subPathExpr"), mount.SubPathExpr, descendingPath)
		oneOf(f, list.Child("mountPropagation"), mount.MountPropagation,
			corev1.MountPropagationBidirectional, corev1.MountPropagationHostToContainer, corev1.MountPropagationNone)
		if ptr.Deref(mount.MountPropagation, "") == corev1.MountPropagationBidirectional && !privileged {
			f.add(field.Forbidden(list.Child("mountPropagation"), "only a privileged container may use Bidirectional"))
		}
	}

	devicePaths := sets.New[string]()
	for i, device := range container.VolumeDevices {
		path := containerPath.Child("volumeDevices").Index(i)
		if volume := volumes[device.Name]; volume == nil {
			f.add(notFound(path.Child("name"), device.Name, noSuchVolume))
		} else if volume.PersistentVolumeClaim == nil && volume.Ephemeral == nil {
			f.invalid(path.Child("name"), device.Name, "must name a persistentVolumeClaim or ephemeral volume")
		}
		f.identifier(path.Child("devicePath"), device.DevicePath, devicePaths, noBacksteps)
	}
}

package dispatch

import (
	"context"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/travel"
	"github.com/jobferry/jobferry/internal/tree"
	"github.com/jobferry/jobferry/pkg/kinds"
)

// fill writes the job into an Assignment whose name, attempt and admission are set.
func (p *pass) fill(ctx context.Context, a *workload.Assignment, r *request, t *target) error {
	sourceSpec := tree.Object(r.job.DeepCopy().Object, "spec")
	delete(sourceSpec, "suspend")
	encoded, err := json.Marshal(sourceSpec)
	if err != nil {
		return err
	}
	a.Spec.SourceSpec, a.Spec.SourceAnnotations = &runtime.RawExtension{Raw: encoded}, spreadAnnotations(r.job)
	a.Spec.Claims = r.claims
	if a.Status.UID == "" {
		a.Spec.Dependencies = nil
	}
	// A job on its cluster keeps the pull secrets that it inherited, whatever its account names now.
	for _, dependency := range r.dependencies {
		if !slices.Contains(a.Spec.Dependencies, dependency) {
			a.Spec.Dependencies = append(a.Spec.Dependencies, dependency)
		}
	}

	manifest, err := p.schemas.fit(ctx, t, p.key.source(), p.portable(r, a.Name))
	if err != nil {
		return err
	}
	for _, part := range p.key.kind.Parts(manifest) {
		part.SetPodAnnotation(workload.AttemptAnnotation, strconv.Itoa(int(a.Spec.Attempt)))
		if err := addFlavor(part, a.Spec.Admission); err != nil {
			return err
		}
	}
	a.Spec.Manifest = runtime.RawExtension{}
	a.Spec.Manifest.Raw, err = json.Marshal(manifest.Object)
	return err
}

// portable returns what of a job travels to any cluster.
func (p *pass) portable(r *request, assignment string) *unstructured.Unstructured {
	job := &unstructured.Unstructured{Object: map[string]any{"spec": runtime.DeepCopyJSONValue(r.job.Object["spec"])}}
	job.SetGroupVersionKind(r.job.GroupVersionKind())
	job.SetName(r.job.GetName())
	job.SetLabels(r.job.GetLabels())
	job.SetAnnotations(r.job.GetAnnotations())
	kinds.AddSpread(p.key.kind, job, assignment)

	spec := tree.Ensure(job.Object, "spec")
	// The syncer suspends and resumes. With managedBy set, the cluster's controller would ignore the job.
	delete(spec, "suspend")
	delete(spec, "managedBy")
	// A TTL is enforced in the workspace. On the cluster it would delete the job's result and logs.
	delete(spec, "ttlSecondsAfterFinished")

	trimMetadata(tree.Object(job.Object, "metadata"))
	for i, part := range p.key.kind.Parts(job) {
		trimMetadata(tree.Object(part.Job, "metadata"))
		trimMetadata(part.PodMetadata())
		inheritAccount(part.PodSpec(), r.accounts[kinds.ServiceAccount(&r.templates[i].Spec)])
	}
	return job
}

// trimMetadata leaves in a job's or template's metadata only what may travel.
func trimMetadata(metadata map[string]any) {
	for _, name := range []string{"namespace", "ownerReferences", "finalizers", "creationTimestamp"} {
		delete(metadata, name)
	}
	for _, entries := range []map[string]any{tree.Object(metadata, "labels"), tree.Object(metadata, "annotations")} {
		for key := range entries {
			if travel.Stays(key) {
				delete(entries, key)
			}
		}
	}
}

// inheritAccount does for a template what Kubernetes does for a pod. The cluster's own default
// account is not ours to change, so the workspace's could not act there.
func inheritAccount(pod map[string]any, account *corev1.ServiceAccount) {
	if account == nil {
		return
	}
	if len(tree.Objects(pod, "imagePullSecrets")) == 0 && len(account.ImagePullSecrets) > 0 {
		var secrets []any
		for _, secret := range account.ImagePullSecrets {
			secrets = append(secrets, map[string]any{"name": secret.Name})
		}
		pod["imagePullSecrets"] = secrets
	}
	if pod["automountServiceAccountToken"] == nil && account.AutomountServiceAccountToken != nil {
		pod["automountServiceAccountToken"] = *account.AutomountServiceAccountToken
	}
}

// addFlavor adds the admitted flavors' node labels and tolerations to the user's own.
func addFlavor(part kinds.Part, admission *workload.Admission) error {
	if admission == nil {
		return nil
	}
	i := slices.IndexFunc(admission.PodSets, func(podSet workload.PodSetAdmission) bool { return podSet.Name == part.Name })
	if i < 0 {
		return nil
	}
	pod := part.PodSpec()
	for key, value := range admission.PodSets[i].NodeSelector {
		tree.Ensure(pod, "nodeSelector")[key] = value
	}
	for _, toleration := range admission.PodSets[i].Tolerations {
		added, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&toleration)
		if err != nil {
			return err
		}
		tolerations, _ := pod["tolerations"].([]any)
		pod["tolerations"] = append(tolerations, added)
	}
	return nil
}

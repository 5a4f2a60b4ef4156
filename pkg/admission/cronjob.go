package admission

import (
	"context"
	"reflect"
	"slices"

	"github.com/kcp-dev/logicalcluster/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/jobferry/jobferry/internal/cronjob"
	"github.com/jobferry/jobferry/internal/tree"
	"github.com/jobferry/jobferry/pkg/kcp"
	"github.com/jobferry/jobferry/pkg/kinds"
)

// cronSubmission is a decoded request for a CronJob.
type cronSubmission struct {
	// old is nil for a new one.
	cronJob, old *unstructured.Unstructured
	// manager is the name that the client gave itself.
	manager string
}

func isForCronJob(request admission.Request) bool {
	return schema.GroupResource{Group: request.Resource.Group, Resource: request.Resource.Resource} == cronjob.Resource.GroupResource()
}

func decodeCronJob(request admission.Request) (s cronSubmission, err error) {
	var options metav1.UpdateOptions
	// A request without options has no manager.
	_ = json.Unmarshal(request.Options.Raw, &options)
	s.manager = options.FieldManager
	s.cronJob, s.old, err = decodeObjects(request)
	return s, err
}

func (r *reviewer) mutateCronJob(ctx context.Context, request admission.Request) admission.Response {
	s, err := decodeCronJob(request)
	if err != nil {
		return failOpen(ctx, err)
	}
	received := s.cronJob.DeepCopy()
	if s.old != nil && r.tenants.IsRecent(kcp.KeyOf(s.old).Workspace) {
		if errs := s.mendReplacedLists(); len(errs) > 0 {
			return refuse(cronjob.Kind, s.cronJob, errs)
		}
	}
	// An update of the metadata alone gets no defaults, as a CronJob that is synced to a cluster may not be allowed to change.
	if s.changesSpec() {
		cronjob.Default(s.cronJob)
	}
	return patchResponse(ctx, request, received, s.cronJob)
}

func (s cronSubmission) changesSpec() bool {
	return s.old == nil || !reflect.DeepEqual(s.cronJob.Object["spec"], s.old.Object["spec"])
}

func (r *reviewer) validateCronJob(ctx context.Context, request admission.Request) admission.Response {
	s, err := decodeCronJob(request)
	if err != nil {
		return failOpen(ctx, err)
	}
	if !s.changesSpec() {
		return admission.Allowed("")
	}
	_, errs := cronjob.Read(s.cronJob)
	if len(errs) > 0 && s.old != nil {
		// What was wrong already blocks nothing, such as suspending it.
		_, known := cronjob.Read(s.old)
		errs = errs.Filter(func(err error) bool {
			return slices.ContainsFunc(known, func(other *field.Error) bool { return other.Error() == err.Error() })
		})
		if len(errs) == 0 {
			return admission.Allowed("")
		}
	}
	if len(errs) > 0 {
		return refuse(cronjob.Kind, s.cronJob, errs)
	}
	if s.old != nil && reflect.DeepEqual(cronjob.Sample(s.cronJob), cronjob.Sample(s.old)) {
		return admission.Allowed("")
	}

	job := cronjob.Sample(s.cronJob)
	tree.Ensure(job.Object, "metadata", "annotations")[logicalcluster.AnnotationKey] = kcp.KeyOf(s.cronJob).Workspace
	errs, warnings := r.reviewPods(ctx, kinds.Job(), job)
	if len(errs) > 0 {
		return refuse(cronjob.Kind, s.cronJob, cronjob.InTemplate(errs))
	}
	return admission.Allowed("").WithWarnings(slices.Concat(cronjob.Warnings(s.cronJob), warnings, r.warnIfUnseen(job))...)
}

func podSpecOfCronJob(cronJob map[string]any) map[string]any {
	return tree.Object(cronJob, "spec", "jobTemplate", "spec", "template", "spec")
}

// mendReplacedLists guards against a kcp that replaces the lists in a strategic merge patch instead of merging them.
// A new image would leave a container with nothing else, and unlike a Job's pods, a CronJob's may change. kubectl
// apply sends the whole manifest along, so the lists are taken from that. Any other such patch is refused.
func (s cronSubmission) mendReplacedLists() (errs field.ErrorList) {
	submitted, stored := podSpecOfCronJob(s.cronJob.Object), podSpecOfCronJob(s.old.Object)
	var applied map[string]any
	if s.manager == "kubectl-client-side-apply" && json.Unmarshal([]byte(s.cronJob.GetAnnotations()[corev1.LastAppliedConfigAnnotation]), &applied) == nil {
		for name, value := range podSpecOfCronJob(applied) {
			if _, isList := value.([]any); isList && submitted != nil && !reflect.DeepEqual(submitted[name], stored[name]) {
				submitted[name] = value
			}
		}
		return nil
	}
	if s.sendsWholeObjects() {
		return nil
	}
	for _, list := range []string{"initContainers", "containers", "volumes"} {
		if looksLikePatch(tree.Objects(submitted, list), tree.Objects(stored, list)) {
			errs = append(errs, field.Forbidden(field.NewPath("spec", "jobTemplate", "spec", "template", "spec", list),
				"this update keeps nothing of them. This kcp replaces the lists in a strategic merge patch, which is what kubectl edit, patch and set send. "+
					"Use kubectl apply or kubectl replace"))
		}
	}
	return errs
}

func (s cronSubmission) sendsWholeObjects() bool {
	return s.manager == "kubectl-replace" || slices.ContainsFunc(s.cronJob.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == s.manager && entry.Operation == metav1.ManagedFieldsOperationApply
	})
}

// looksLikePatch reports whether a list drops some of what is stored and repeats none of it but names, as a patch does.
func looksLikePatch(submitted, stored []map[string]any) bool {
	dropsSome := false
	for _, was := range stored {
		i := slices.IndexFunc(submitted, func(item map[string]any) bool { return item["name"] == was["name"] })
		if i < 0 {
			dropsSome = true
			continue
		}
		for name := range sets.KeySet(was).Delete("name") {
			if reflect.DeepEqual(submitted[i][name], was[name]) {
				return false
			}
			dropsSome = dropsSome || submitted[i][name] == nil
		}
	}
	return dropsSome && len(submitted) > 0
}

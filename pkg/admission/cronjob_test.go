package admission

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"
)

func cronJobWith(containers string) *unstructured.Unstructured {
	cronJob := &unstructured.Unstructured{}
	text := fmt.Sprintf(`{apiVersion: batch/v1, kind: CronJob, spec: {jobTemplate: {spec: {template: {spec: {containers: [%s]}}}}}}`, containers)
	utilruntime.Must(yaml.Unmarshal([]byte(text), &cronJob.Object))
	return cronJob
}

func TestAPatchThatReplacesAListLosesNothing(t *testing.T) {
	const (
		stored  = `{name: main, image: v1, command: [run]}, {name: helper, image: v1}`
		wanted  = `{name: main, image: v2, command: [run]}, {name: helper, image: v1}`
		patch   = `{name: main, image: v2}`
		refused = "refused"
	)
	for name, c := range map[string]struct{ manager, submitted, want string }{
		"kubectl apply":          {"kubectl-client-side-apply", patch, wanted},
		"kubectl set image":      {"kubectl-set", patch, refused},
		"an added container":     {"helm", `{name: third, image: v1}`, refused},
		"kubectl replace":        {"kubectl-replace", patch, patch},
		"a server-side apply":    {"applier", patch, patch},
		"a whole update":         {"operator", wanted, wanted},
		"one that drops a field": {"operator", `{name: main, image: v1}`, `{name: main, image: v1}`},
		"no change":              {"kubectl-set", stored, stored},
	} {
		s := cronSubmission{cronJob: cronJobWith(c.submitted), old: cronJobWith(stored), manager: c.manager}
		manifest, err := cronJobWith(wanted).MarshalJSON()
		utilruntime.Must(err)
		s.cronJob.SetAnnotations(map[string]string{corev1.LastAppliedConfigAnnotation: string(manifest)})
		s.cronJob.SetManagedFields([]metav1.ManagedFieldsEntry{{Manager: "applier", Operation: metav1.ManagedFieldsOperationApply}})

		if errs := s.mendReplacedLists(); len(errs) > 0 != (c.want == refused) {
			t.Errorf("%s: got %v, want %s", name, errs, c.want)
		} else if len(errs) > 0 {
			continue
		} else if diff := cmp.Diff(cronJobWith(c.want).Object["spec"], s.cronJob.Object["spec"]); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

package agent

import (
	"fmt"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/internal/relay"
)

func TestChoice(t *testing.T) {
	pod := func(index, preferred string) *corev1.Pod {
		return summarize(&corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: "p" + index, Annotations: map[string]string{
				batchv1.JobCompletionIndexAnnotation: index, protocol.DefaultContainerAnnotation: preferred,
			}},
			Spec: corev1.PodSpec{InitContainers: []corev1.Container{{Name: "init"}}, Containers: []corev1.Container{{Name: "a"}, {Name: "b"}}},
		})
	}
	for want, query := range map[string]relay.Query{
		"p1/a p2/b p10/a":                       {},
		"p1/init p2/init p10/init":              {Container: "init"},
		"p10/init p10/a p10/b":                  {Index: "10", AllContainers: true},
		"p2/b":                                  {Pod: "p2"},
		"the job has no pod p3":                 {Pod: "p3"},
		"no pod of the job matches":             {ReplicatedJob: "workers"},
		"no pod has a container c; choose one ": {Container: "c"},
	} {
		sources, err := chooseSources(query.ChoosePods([]*corev1.Pod{pod("10", ""), pod("2", "b"), pod("1", "missing")}), &query)
		var keys []string
		for _, src := range sources {
			keys = append(keys, src.key())
		}
		if got := strings.Join(keys, " "); got != want && !strings.HasPrefix(fmt.Sprint(err), want) {
			t.Errorf("%+v chose %q, %v; want %q", query, got, err, want)
		}
	}
}

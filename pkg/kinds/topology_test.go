package kinds

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/yaml"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
)

func TestTopologyAnnotationsThatAreRefused(t *testing.T) {
	for templates, want := range map[string]string{
		"required-topology=rack group-name=g; required-topology=rack group-name=g; unconstrained-topology=true": "<nil>",

		"required-topology=rack preferred-topology=rack": "keep one of these",
		"preferred-topology=a,b":                         "must be the node label",
		"unconstrained-topology=yes":                     `must be "true" or "false"`,
		"group-name=g":                                   "also require or prefer",

		"required-topology=rack group-name=g; preferred-topology=rack group-name=g": "the same level",
	} {
		checker, got := topologyChecker{}, ""
		for annotations := range strings.SplitSeq(templates, ";") {
			template := &corev1.PodTemplateSpec{}
			template.Annotations = map[string]string{}
			for annotation := range strings.FieldsSeq(annotations) {
				key, value, _ := strings.Cut(annotation, "=")
				template.Annotations[kueuePrefix+"podset-"+key] = value
			}
			got = fmt.Sprint(checker.check(template, nil).ToAggregate())
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %q", templates, got, want)
		}
	}
}

func TestSteerAddsToEachOfTheUsersTerms(t *testing.T) {
	withTerms := func(selector, terms string) Part {
		var part Part
		text := `spec: {template: {spec: {nodeSelector: {%s}, affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [%s]}}}}}}`
		if err := yaml.Unmarshal(fmt.Appendf(nil, text, selector, terms), &part.Job); err != nil {
			t.Fatal(err)
		}
		return part
	}
	const own, avoid = `{key: zone, operator: Exists}`, `{key: kubernetes.io/hostname, operator: NotIn, values: [n1]}`
	for terms, want := range map[string]string{
		"":                                  `{matchExpressions: [` + avoid + `]}`,
		`{matchExpressions: [` + own + `]}`: `{matchExpressions: [` + own + `, ` + avoid + `]}`,
		`{matchFields: [` + own + `]}, {}`:  `{matchFields: [` + own + `], matchExpressions: [` + avoid + `]}, {}`,
	} {
		part := withTerms("os: linux", terms)
		part.Steer(&workload.Steering{Domain: map[string]string{"rack": "a"}, Avoid: []string{"n1"}})
		if diff := cmp.Diff(withTerms("os: linux, rack: a", want).Job, part.Job); diff != "" {
			t.Errorf("%s (-want +got):\n%s", terms, diff)
		}
	}
}

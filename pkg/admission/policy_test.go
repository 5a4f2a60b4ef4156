package admission

import (
	"context"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/pkg/kinds"
	"github.com/jobferry/jobferry/test/jobcases"
)

// oneTarget lists a fleet of one cluster, at whatever level its function returns.
type oneTarget struct {
	client.Reader
	level func() (workload.PodSecurityLevel, error)
}

func (r oneTarget) List(_ context.Context, list client.ObjectList, _ ...client.ListOption) (err error) {
	if targets, isTargets := list.(*workload.SyncTargetList); isTargets {
		targets.Items = []workload.SyncTarget{{ObjectMeta: metav1.ObjectMeta{Name: "east"}}}
		targets.Items[0].Spec.PodSecurity, err = r.level()
	}
	return err
}

func TestARefusalGoesByTheFreshestRulesThatCanBeRead(t *testing.T) {
	const strict, lax = workload.PodSecurityBaseline, workload.PodSecurityPrivileged
	for name, test := range map[string]struct {
		// An empty live level is a read that times out. The cache has the later level from then on.
		cached, live, later workload.PodSecurityLevel
		isRefused           bool
	}{
		"both refuse":                       {strict, strict, strict, true},
		"the cache lags":                    {strict, lax, strict, false},
		"kcp is slow":                       {strict, "", strict, true},
		"kcp is slow, and the cache lagged": {strict, "", lax, false},
	} {
		cached := test.cached
		r := &reviewer{
			cachedPaths: func() []workload.WorkspacePath { return nil },
			cached:      oneTarget{level: func() (workload.PodSecurityLevel, error) { return cached, nil }},
			live: oneTarget{level: func() (workload.PodSecurityLevel, error) {
				if cached = test.later; test.live == "" {
					return "", context.DeadlineExceeded
				}
				return test.live, nil
			}},
		}
		job := jobcases.Build(t, "Job", "")
		onHost := pod{&corev1.PodTemplateSpec{Spec: corev1.PodSpec{HostPID: true}}, kinds.Job().Parts(job)[0].TemplatePath()}
		if errs := r.refuseInsecure(t.Context(), job, []pod{onHost}); (len(errs) > 0) != test.isRefused {
			t.Errorf("%s: got %v", name, errs)
		}
	}
}

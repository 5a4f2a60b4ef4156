package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/test/e2e/internal/harness"
	"github.com/jobferry/jobferry/test/sandbox"
)

// aftermath is how long a fault can still lead the hub to abandon an attempt: a syncer may need to
// win its Lease again, and a watch may need to be cut.
const aftermath = 15 * time.Second

// inflict causes a fault, lets it last, and undoes it.
func (r *rig) inflict(ctx context.Context, f fault) error {
	r.timeline.note("", "begin: "+f.String())
	defer r.timeline.note("", "end:   "+f.String())

	var endLicence func(time.Time)
	switch {
	case f.action == forceDrain:
		endLicence = r.checker.DeclaredDead(f.subject, time.Now())
	case f.action == drain:
		endLicence = r.checker.Drained(f.subject, time.Now())
	case f.action != deny && f.subject != kcp && f.subject != hub:
		endLicence = r.checker.Silenced(f.subject, time.Now())
	}
	undo, err := r.cause(ctx, f)
	if err != nil {
		return fmt.Errorf("%s: %w", f, err)
	}
	time.Sleep(f.lasts)
	err = undo(ctx)
	if endLicence != nil {
		endLicence(time.Now().Add(aftermath))
	}
	return err
}

type undo func(context.Context) error

func (r *rig) cause(ctx context.Context, f fault) (undo, error) {
	if f.action == drain || f.action == forceDrain {
		uncordon := func(ctx context.Context) error {
			return r.patchTarget(ctx, f.subject, `{"unschedulable": null, "evictAfter": null, "dead": null}`)
		}
		return uncordon, r.patchTarget(ctx, f.subject, fmt.Sprintf(`{"unschedulable": true, "evictAfter": "2000-01-01T00:00:00Z", "dead": %t}`, f.action == forceDrain))
	}
	if f.action == deny {
		return denyCreations(ctx, r.compute.Syncers[f.subject].Cluster.Admin.Client)
	}
	if f.subject == kcp {
		return disturb(r.kcp.Process, f.action, r.kcp.Start)
	}

	victim := leaderOf(r.replicas[f.subject])
	judgeBy := func(judge func(*http.Request) harness.Fate) undo {
		for _, proxy := range victim.proxies {
			proxy.Judge(judge)
		}
		return func(context.Context) error {
			for _, proxy := range victim.proxies {
				proxy.Judge(nil)
			}
			return nil
		}
	}
	switch {
	case f.action == lose || f.action == delay:
		return judgeBy(unreliable(f)), nil
	case f.action == hang:
		for _, proxy := range victim.proxies {
			proxy.HangWatches()
		}
		return judgeBy(nil), nil
	case f.action == partition && f.subject == hub:
		healed := after(f.lasts)
		victim.proxies[0].HangWatches()
		return judgeBy(func(*http.Request) harness.Fate { return harness.Fate{Until: healed} }), nil
	case f.action == partition:
		return victim.link.Heal, victim.link.Cut()
	case f.action == disconnect:
		return victim.link.Heal, victim.link.Close()
	}
	// It may not become ready while another fault lasts.
	return disturb(victim.Process, f.action, func(context.Context) error { return victim.Launch() })
}

// denyCreations has a cluster refuse what the controllers of the run's jobs create, as a quota or a webhook may for a moment.
func denyCreations(ctx context.Context, cluster client.Client) (undo, error) {
	name := metav1.ObjectMeta{Name: "chaos"}
	policy := &registrationv1.ValidatingAdmissionPolicy{ObjectMeta: name, Spec: registrationv1.ValidatingAdmissionPolicySpec{
		MatchConstraints: &registrationv1.MatchResources{ResourceRules: []registrationv1.NamedRuleWithOperations{{
			RuleWithOperations: registrationv1.RuleWithOperations{
				Operations: []registrationv1.OperationType{registrationv1.Create},
				Rule:       registrationv1.Rule{APIGroups: []string{"", "batch"}, APIVersions: []string{"v1"}, Resources: []string{"pods", "jobs"}},
			},
		}}},
		Validations: []registrationv1.Validation{{Expression: "request.kind.kind == 'Job' && !has(object.metadata.ownerReferences)", Message: "not just now"}},
	}}
	binding := &registrationv1.ValidatingAdmissionPolicyBinding{ObjectMeta: name, Spec: registrationv1.ValidatingAdmissionPolicyBindingSpec{
		PolicyName: policy.Name, ValidationActions: []registrationv1.ValidationAction{registrationv1.Deny},
	}}
	allow := func(ctx context.Context) error {
		return errors.Join(cluster.Delete(ctx, binding), cluster.Delete(ctx, policy))
	}
	return allow, errors.Join(cluster.Create(ctx, policy), cluster.Create(ctx, binding))
}

func disturb(process *sandbox.Process, action string, start undo) (undo, error) {
	// A process that has just lost its Lease is between two lives, and cannot be paused.
	if action == kill || action == pause && process.Pause() != nil {
		return start, process.Kill()
	}
	if action == restart {
		return start, process.Stop()
	}
	return start, nil
}

// unreliable leaves a third of the writes unanswered. Under delay they reach the server only later.
func unreliable(f fault) func(*http.Request) harness.Fate {
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(f.seed, 0))
	return func(request *http.Request) harness.Fate {
		mu.Lock()
		defer mu.Unlock()
		fate := harness.Fate{Unanswered: request.Method != http.MethodGet && random.IntN(3) == 0}
		if fate.Unanswered && f.action == delay {
			fate.Until = after(time.Duration(random.Int64N(int64(20 * time.Second))))
		}
		return fate
	}
}

func after(wait time.Duration) <-chan struct{} {
	passed := make(chan struct{})
	time.AfterFunc(wait, func() { close(passed) })
	return passed
}

// leaderOf returns the first replica if none leads.
func leaderOf(replicas []replica) replica {
	for _, r := range replicas {
		if harness.Leads(r.metrics) {
			return r
		}
	}
	return replicas[0]
}

func (r *rig) patchTarget(ctx context.Context, name, spec string) error {
	return persist(ctx, func() error {
		target := &workload.SyncTarget{ObjectMeta: metav1.ObjectMeta{Name: name}}
		return r.compute.Client.Patch(ctx, target, client.RawPatch(types.MergePatchType, []byte(`{"spec": `+spec+`}`)))
	})
}

// persist repeats a request through an outage, as a user would.
func persist(ctx context.Context, request func() error) error {
	for deadline := time.Now().Add(harness.Timeout); ; time.Sleep(500 * time.Millisecond) {
		if err := request(); err == nil || ctx.Err() != nil || time.Now().After(deadline) {
			return errors.Join(err, ctx.Err())
		}
	}
}

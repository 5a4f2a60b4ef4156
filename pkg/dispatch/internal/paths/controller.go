// Package paths resolves the workspace paths in the provider's configuration, as far as the hub may read their
// Workspaces, and reports the names that stand for no workspace.
package paths

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/kcp-dev/logicalcluster/v3"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/internal/policy"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/status"
)

// Nothing can watch the parents of all paths, so each is looked up again after a while.
const (
	retryInterval   = 10 * time.Second
	recheckInterval = 5 * time.Minute
	lookupTimeout   = 5 * time.Second
)

// Controller has one key.
type Controller struct {
	Clock clock.PassiveClock
	Queue *controller.Queue[struct{}]
	// Client reads from the cache.
	Client client.Client
	Paths  func() policy.Paths
	Lookup func(context.Context, logicalcluster.Path) (logicalcluster.Name, error)

	// asked holds when each path was last looked up.
	asked map[string]time.Time
}

type answer struct {
	cluster string
	err     error
}

type snapshot struct {
	policy.Configuration
	paths policy.Paths
	// answers has those of the lookups that were due.
	answers map[string]answer
}

type plan struct {
	create, updateStatus []*workload.WorkspacePath
	problems             []problem
}

// problem has an empty text for an object that has none.
type problem struct {
	object client.Object
	text   string
}

// Reconcile looks at the whole configuration.
func (c *Controller) Reconcile(ctx context.Context, key struct{}) error {
	s, err := c.gather(ctx)
	if err != nil {
		return err
	}
	if len(c.asked) > 0 {
		c.Queue.AddAfter(key, retryInterval)
	}
	return c.apply(ctx, decide(s))
}

func (c *Controller) gather(ctx context.Context) (*snapshot, error) {
	var (
		queues   kueue.ClusterQueueList
		policies workload.WorkspacePolicyList
		targets  workload.SyncTargetList
	)
	for _, list := range []client.ObjectList{&queues, &policies, &targets} {
		if err := c.Client.List(ctx, list, client.UnsafeDisableDeepCopy); err != nil {
			return nil, err
		}
	}
	s := &snapshot{Configuration: policy.Configuration{Queues: queues.Items, Policies: policies.Items, Targets: targets.Items}, paths: c.Paths()}
	s.answers = c.lookUp(ctx, s)
	return s, nil
}

// lookUp asks about the paths that are due. No answer is kept, since a record may be newer than it.
func (c *Controller) lookUp(ctx context.Context, s *snapshot) map[string]answer {
	now, asked := c.Clock.Now(), map[string]time.Time{}
	var answers controller.Map[string, answer]
	var due []string
	for _, path := range slices.AppendSeq(s.Configuration.Paths(), maps.Keys(s.paths)) {
		if _, isListed := asked[path]; isListed {
			continue
		}
		interval := retryInterval
		if s.paths[path] != nil {
			interval = recheckInterval
		}
		asked[path] = c.asked[path]
		if now.Sub(asked[path]) >= interval {
			asked[path] = now
			due = append(due, path)
		}
	}
	c.asked = asked

	// Each error is part of its answer.
	_ = controller.Each(due, func(path string) error {
		ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
		defer cancel()
		cluster, err := c.Lookup(ctx, logicalcluster.NewPath(path))
		answers.Set(path, answer{cluster.String(), err})
		return nil
	})
	return answers.Clone()
}

func decide(s *snapshot) (p plan) {
	for _, path := range slices.Sorted(maps.Keys(s.answers)) {
		found, record := s.answers[path], s.paths[path]
		if record == nil {
			if found.err == nil {
				p.create = append(p.create, policy.NewWorkspacePath(path, found.cluster))
			}
		} else if change := policy.ChangeOf(record, found.cluster, found.err); change != record.Status.Problem {
			updated := record.DeepCopy()
			updated.Status.Problem = change
			p.updateStatus = append(p.updateStatus, updated)
		}
	}
	ofPolicies := s.paths.PolicyProblems(s.Policies)
	for i := range s.Policies {
		p.problems = append(p.problems, problem{&s.Policies[i], ofPolicies[s.Policies[i].Name]})
	}
	for i := range s.Targets {
		p.problems = append(p.problems, problem{&s.Targets[i], s.paths.Problems(policy.OfferedTo(&s.Targets[i]))})
	}
	return p
}

func (c *Controller) apply(ctx context.Context, p plan) error {
	var errs []error
	for _, record := range p.create {
		errs = append(errs, client.IgnoreAlreadyExists(c.Client.Create(ctx, record)))
	}
	for _, record := range p.updateStatus {
		errs = append(errs, controller.IgnoreMissing(c.Client.Status().Update(ctx, record), record.Name))
	}
	for _, problem := range p.problems {
		errs = append(errs, status.Annotate(ctx, c.Client, problem.object, problem.text))
	}
	// Until init is run after an upgrade the hub may write none of these, and has said so once.
	return errors.Join(slices.DeleteFunc(errs, apierrors.IsForbidden)...)
}

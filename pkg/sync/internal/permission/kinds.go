package permission

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/jobkinds"
	"github.com/jobferry/jobferry/internal/manifests"
	"github.com/jobferry/jobferry/internal/protocol"
	"github.com/jobferry/jobferry/pkg/kinds"
)

// Kinds follows the JobKinds, so that a syncer takes up a new one without a restart. It has the importer
// import each, and finds out whether the syncer has the rights for its jobs.
type Kinds struct {
	Check     *Check
	Described *jobkinds.Watch
	// Imports, which may be nil, gets the names of their resources.
	Imports chan<- []string
	// Changed hears that Support gives another answer.
	Changed func()

	support atomic.Pointer[[]workload.JobKindSupport]
}

// Support reports false until the first check is done.
func (k *Kinds) Support() (support []workload.JobKindSupport, isKnown bool) {
	if known := k.support.Load(); known != nil {
		return *known, true
	}
	return nil, false
}

// Run works until the context ends.
func (k *Kinds) Run(ctx context.Context) {
	if k.Described.AwaitListing(ctx) != nil {
		return
	}
	changed := make(chan struct{}, 1)
	k.Described.Subscribe(func(string, *jobkinds.Described) {
		select {
		case changed <- struct{}{}:
		default:
		}
	})
	var imported []string
	for isFirst := true; ctx.Err() == nil; isFirst = false {
		// One with an error stays imported, so that a slip of the provider's takes no API away.
		described := slices.DeleteFunc(k.Described.All(), func(kind *jobkinds.Described) bool { return kinds.CheckName(kind.Name) != nil })
		if names := importNames(described); k.Imports != nil && (isFirst || !slices.Equal(names, imported)) {
			imported = names
			select {
			case k.Imports <- names:
			case <-ctx.Done():
			}
		}
		pause := k.Check.Interval
		if err := k.review(ctx, described); err != nil && ctx.Err() == nil {
			ctrl.LoggerFrom(ctx).Error(err, "Cannot check the syncer's rights for the JobKinds")
			pause = min(pause, 3*time.Second)
		}
		select {
		case <-ctx.Done():
		case <-changed:
		case <-time.After(pause):
		}
	}
}

func importNames(described []*jobkinds.Described) (names []string) {
	for _, kind := range described {
		resource := kind.Resource()
		names = append(names, fmt.Sprintf("%s.%s.%s", resource.Resource, resource.Version, resource.Group))
	}
	return names
}

func (k *Kinds) review(ctx context.Context, described []*jobkinds.Described) error {
	var support []workload.JobKindSupport
	for _, kind := range described {
		missing, err := k.Check.lacking(ctx, metav1.NamespaceAll, manifests.ResourceRules(protocol.ResourcesOf(kind.JobKind)))
		if err != nil {
			// The report of capacity must not wait for this.
			if k.support.CompareAndSwap(nil, new([]workload.JobKindSupport)) {
				k.Changed()
			}
			return err
		}
		support = append(support, workload.JobKindSupport{Name: kind.Name, MissingRights: strings.Join(missing, "; ")})
	}
	if before := k.support.Swap(&support); before == nil || !slices.Equal(*before, support) {
		k.Changed()
	}
	return nil
}

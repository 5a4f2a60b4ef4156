package status

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
	"github.com/jobferry/jobferry/pkg/dispatch/internal/tenant"
	"github.com/jobferry/jobferry/pkg/queue"
)

// Problems says in an annotation what is wrong with a Cohort or a ResourceFlavor, as they have no conditions.
type Problems struct {
	Cohorts   *controller.Queue[string]
	Scheduler interface {
		Cohort(r *controller.Reader, name string) (queue.Findings, bool)
	}
	Cache      client.Reader
	Writer     client.Writer
	Topologies func() []kueue.Topology

	readers controller.Readers[string]
}

// ReconcileCohort annotates one Cohort.
func (c *Problems) ReconcileCohort(ctx context.Context, name string) error {
	var cohort kueue.Cohort
	if err := c.Cache.Get(ctx, client.ObjectKey{Name: name}, &cohort); err != nil {
		c.readers.Forget(name)
		return client.IgnoreNotFound(err)
	}
	findings, known := c.Scheduler.Cohort(c.readers.Begin(name, c.Cohorts), name)
	if !known {
		return nil
	}
	return c.annotate(ctx, &cohort, findings)
}

// ReconcileFlavor annotates one ResourceFlavor.
func (c *Problems) ReconcileFlavor(ctx context.Context, name string) error {
	var flavor kueue.ResourceFlavor
	if err := c.Cache.Get(ctx, client.ObjectKey{Name: name}, &flavor); err != nil {
		return client.IgnoreNotFound(err)
	}
	findings := queue.CheckFlavor(&flavor)
	findings.Invalid = cmp.Or(findings.Invalid, missingTopology(&flavor, c.Topologies()))
	return c.annotate(ctx, &flavor, findings)
}

func missingTopology(flavor *kueue.ResourceFlavor, topologies []kueue.Topology) string {
	name := flavor.Spec.TopologyName
	if name == nil || slices.ContainsFunc(topologies, func(t kueue.Topology) bool { return t.Name == string(*name) }) {
		return ""
	}
	return fmt.Sprintf("spec.topologyName: the hub sees no Topology %s, so the flavor has no topology. Create it; if it exists, run `kubectl kcp workload init` to let the hub read it.", *name)
}

func (c *Problems) annotate(ctx context.Context, object client.Object, findings queue.Findings) error {
	return Annotate(ctx, c.Writer, object, cmp.Or(findings.Invalid, unsupportedMessage(findings.Unsupported)))
}

// Annotate shows a problem on an object of the compute workspace, or with "" that it has none. The object is not changed.
func Annotate(ctx context.Context, writer client.Writer, object client.Object, problem string) error {
	changes := tenant.AnnotationChanges(object.GetAnnotations(), map[string]string{workload.ProblemAnnotation: problem})
	if len(changes) == 0 {
		return nil
	}
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{"annotations": changes}})
	if err != nil {
		return err
	}
	patched := object.DeepCopyObject().(client.Object)
	return controller.IgnoreMissing(writer.Patch(ctx, patched, client.RawPatch(types.MergePatchType, patch)), object.GetName())
}

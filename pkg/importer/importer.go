// Package importer turns what a cluster's discovery and OpenAPI say into APIResourceImports in kcp.
// It also prints, repairs and compares schemas with no kcp.
package importer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	apiresourcev1alpha1 "github.com/jobferry/jobferry/apis/apiresource/v1alpha1"
	workloadv1alpha1 "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/controller"
)

// DefaultPollInterval is how often the cluster is asked what it serves, unless Options says.
const DefaultPollInterval = time.Minute

// retryInterval is the first wait after a failure, and the wait for a second look.
const retryInterval = 3 * time.Second

// Options configures an Importer.
type Options struct {
	// Cluster is the physical cluster, and KCP the compute workspace.
	Cluster, KCP *rest.Config
	// Target is the name of the SyncTarget, and the imports' location.
	Target string
	// TargetUID, if set, must be the SyncTarget's. If it is empty, the SyncTarget need not exist.
	TargetUID types.UID
	// Resources are names as kubectl takes them. An item may hold several, separated by commas.
	Resources []string
	// More, if set, brings further names, each time in place of the last. Start waits for the first.
	More <-chan []string
	// PollInterval defaults to DefaultPollInterval.
	PollInterval time.Duration
}

// Importer keeps one target's APIResourceImports, and its SyncTarget's status.syncedResources.
// Its methods must not run at the same time.
type Importer struct {
	options Options
	cluster *cluster
	kcp     client.WithWatch
	checked map[string]checked
}

// New checks the options. It connects to nothing.
func New(options Options) (*Importer, error) {
	options.Resources = splitNames(options.Resources)
	options.PollInterval = cmp.Or(options.PollInterval, DefaultPollInterval)
	switch problems := validation.IsDNS1123Label(options.Target); {
	case len(problems) > 0:
		return nil, fmt.Errorf("%q cannot name a SyncTarget: %s", options.Target, strings.Join(problems, "; "))
	case options.Cluster == nil || options.KCP == nil:
		return nil, errors.New("the importer needs both a cluster and kcp")
	case len(options.Resources) == 0:
		return nil, errors.New("no resources to import: name at least one, such as jobs.batch")
	case options.PollInterval < 0:
		return nil, fmt.Errorf("the poll interval %s is negative", options.PollInterval)
	}

	scheme := runtime.NewScheme()
	if err := errors.Join(apiresourcev1alpha1.AddToScheme(scheme), workloadv1alpha1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	mapper := meta.NewDefaultRESTMapper(nil)
	mapper.Add(apiresourcev1alpha1.GroupVersion.WithKind("APIResourceImport"), meta.RESTScopeRoot)
	mapper.Add(workloadv1alpha1.GroupVersion.WithKind("SyncTarget"), meta.RESTScopeRoot)

	im := &Importer{options: options, checked: map[string]checked{}}
	var err error
	if im.kcp, err = client.NewWithWatch(options.KCP, client.Options{Scheme: scheme, Mapper: mapper}); err != nil {
		return nil, err
	}
	if im.cluster, err = newCluster(options.Cluster); err != nil {
		return nil, err
	}
	return im, nil
}

// Once imports what the cluster serves now, and returns the state of each requested resource.
func (im *Importer) Once(ctx context.Context) ([]workloadv1alpha1.SyncedResource, error) {
	imports := &apiresourcev1alpha1.APIResourceImportList{}
	if err := im.kcp.List(ctx, imports, im.ownImports()); apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("%s has no APIResourceImport API: run kubectl kcp workload init there, or check the workspace", im.options.KCP.Host)
	} else if err != nil {
		return nil, fmt.Errorf("listing APIResourceImports: %w", err)
	}
	ws := workspace{target: &workloadv1alpha1.SyncTarget{}}
	if err := im.kcp.Get(ctx, client.ObjectKey{Name: im.options.Target}, ws.target); controller.IsMissing(err, im.options.Target) {
		ws.target = nil
	} else if err != nil {
		return nil, fmt.Errorf("reading SyncTarget %s: %w", im.options.Target, err)
	}
	for i := range imports.Items {
		ws.imports = append(ws.imports, &imports.Items[i])
	}
	s, err := im.cluster.survey(ctx, im.options.Resources, ws.imports)
	if err != nil {
		return nil, err
	}
	return im.write(ctx, ws, s)
}

// Start imports until the context ends, and leaves the imports in place. It polls the cluster and
// watches kcp, and outlasts an outage of either.
func (im *Importer) Start(ctx context.Context) error {
	logger := log.FromContext(ctx).WithName("importer")
	ctx = log.IntoContext(ctx, logger)
	var watches sync.WaitGroup
	defer watches.Wait()
	changed := make(chan struct{}, 1)
	observe := im.watchWorkspace(ctx, &watches, changed)

	var more []string
	if im.options.More != nil {
		select {
		case <-ctx.Done():
		case more = <-im.options.More:
		}
	}

	// An API server that is starting can leave CRDs out of discovery, and an import holds the
	// provider's strategy. So it takes two surveys in a row to remove one.
	var previous, latest *survey
	poll := time.NewTimer(0)
	defer poll.Stop()
	soon := min(retryInterval, im.options.PollInterval)
	for backoff := soon; ; {
		var pollErr, writeErr error
		select {
		case <-ctx.Done():
			return nil
		case <-changed:
		case more = <-im.options.More:
			poll.Reset(0)
			continue
		case <-poll.C:
			imports := observe().imports
			var s *survey
			if s, pollErr = im.cluster.survey(ctx, slices.Concat(im.options.Resources, more), imports); pollErr == nil {
				previous, latest = latest, s
			}
			poll.Reset(im.options.PollInterval)
			if pollErr == nil && needsSecondLook(previous, latest, imports) {
				poll.Reset(soon)
			}
		}
		if latest != nil {
			_, writeErr = im.write(ctx, observe(), previous, latest)
		}
		if err := errors.Join(pollErr, writeErr); err == nil {
			backoff = soon
		} else if ctx.Err() == nil {
			logger.Error(err, "Import failed; trying again", "after", backoff)
			poll.Reset(backoff)
			backoff = min(2*backoff, im.options.PollInterval)
		}
	}
}

// needsSecondLook reports whether the latest survey found something new that may be passing.
func needsSecondLook(previous, latest *survey, imports []*apiresourcev1alpha1.APIResourceImport) bool {
	return latest.awaitsOpenAPI() && (previous == nil || !previous.awaitsOpenAPI()) ||
		slices.ContainsFunc(imports, func(imported *apiresourcev1alpha1.APIResourceImport) bool {
			return latest.rulesOut(imported.Spec.GroupVersionResource())
		})
}

func (im *Importer) ownImports() client.ListOption {
	return client.MatchingLabels{apiresourcev1alpha1.LocationLabel: im.options.Target}
}

// watchWorkspace signals on changed, and returns a reader of the current state once it has one or
// the context has ended.
func (im *Importer) watchWorkspace(ctx context.Context, watches *sync.WaitGroup, changed chan<- struct{}) func() workspace {
	signal := func(any) {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	start := func(object client.Object, list client.ObjectList, selector client.ListOption, matters func(old, current any) bool) cache.Store {
		store, informer := cache.NewInformerWithOptions(cache.InformerOptions{
			ObjectType: object,
			ListerWatcher: &cache.ListWatch{
				ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
					list := list.DeepCopyObject().(client.ObjectList)
					return list, im.kcp.List(ctx, list, selector, &client.ListOptions{Raw: &options})
				},
				WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
					return im.kcp.Watch(ctx, list, selector, &client.ListOptions{Raw: &options})
				},
			},
			Handler: cache.ResourceEventHandlerFuncs{AddFunc: signal, DeleteFunc: signal, UpdateFunc: func(old, current any) {
				if matters(old, current) {
					signal(current)
				}
			}},
		})
		watches.Go(func() { informer.RunWithContext(ctx) })
		cache.WaitForCacheSync(ctx.Done(), informer.HasSynced)
		return store
	}
	imports := start(&apiresourcev1alpha1.APIResourceImport{}, &apiresourcev1alpha1.APIResourceImportList{}, im.ownImports(),
		func(_, _ any) bool { return true })
	targets := start(&workloadv1alpha1.SyncTarget{}, &workloadv1alpha1.SyncTargetList{}, client.MatchingFields{"metadata.name": im.options.Target},
		func(old, current any) bool {
			a, b := old.(*workloadv1alpha1.SyncTarget), current.(*workloadv1alpha1.SyncTarget)
			return a.UID != b.UID || !slices.Equal(a.Status.SyncedResources, b.Status.SyncedResources)
		})

	return func() (ws workspace) {
		for _, target := range targets.List() {
			ws.target = target.(*workloadv1alpha1.SyncTarget)
		}
		for _, imported := range imports.List() {
			ws.imports = append(ws.imports, imported.(*apiresourcev1alpha1.APIResourceImport))
		}
		return ws
	}
}

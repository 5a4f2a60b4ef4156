package cli

import (
	"context"
	"fmt"
	"io"
	"reflect"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/cli-runtime/pkg/printers"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/internal/history"
	"github.com/jobferry/jobferry/internal/program"
)

const (
	// watchPause is the least time between two lists, each of which costs kcp a few writes.
	watchPause = time.Second
	// positionsInterval is how often they are read although no job here has changed, since other workspaces' jobs move them too.
	positionsInterval = 15 * time.Second
)

// watchList prints the jobs, and then each whose row has changed, until the context ends.
func (e *environment) watchList(ctx context.Context, options listOptions, selection client.ListOptions) error {
	ws, err := e.connect()
	if err != nil {
		return err
	}
	e = e.sayingEachOnce()
	changed, err := ws.watchJobs(ctx, selection)
	if err != nil {
		return err
	}
	// It remembers the columns' widths from one flush to the next.
	table := printers.GetNewTabWriter(e.Out)
	var shown []jobSummary
	for isFirst := true; ctx.Err() == nil; isFirst = false {
		started := time.Now()
		listing, cancel := context.WithTimeout(ctx, e.timeout)
		jobs, unanswered, err := e.gatherJobs(listing, ws, selection)
		cancel()
		switch {
		case ctx.Err() != nil:
		case err != nil && (isFirst || isDenied(err)):
			return err
		case err != nil:
			e.warn("the list is out of date until kcp answers: %v", err)
		default:
			if err := e.printChanges(table, options, changedJobs(shown, jobs), unanswered); err != nil {
				return err
			}
			shown, options.noHeaders = jobs, true
		}

		// A long list takes at most a fifth of the time.
		sleep(ctx, max(watchPause, 4*time.Since(started)))
		select {
		case <-ctx.Done():
		case <-changed:
		case <-time.After(positionsInterval):
		}
	}
	return nil
}

func sleep(ctx context.Context, duration time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
}

func (t terminal) printChanges(table flusher, options listOptions, jobs []jobSummary, unanswered bool) error {
	if !options.format.forPrograms() {
		return writeRows(table, options.rows(jobs, unanswered))
	}
	for _, job := range jobs {
		if options.format.name == reportYAML {
			fmt.Fprintln(t.Out, "---")
		}
		if err := encodeReport(t.Out, options.format, job); err != nil {
			return err
		}
	}
	return nil
}

// changedJobs returns those that are new or differ, and then those that are gone.
func changedJobs(before, after []jobSummary) (changed []jobSummary) {
	// An expected start is worked out anew each time.
	lasting := func(job jobSummary) jobSummary {
		job.ExpectedStart, job.of = nil, jobType{}
		return job
	}
	known := map[types.UID]jobSummary{}
	for _, job := range before {
		known[job.UID] = job
	}
	for _, job := range after {
		if !reflect.DeepEqual(lasting(known[job.UID]), lasting(job)) {
			changed = append(changed, job)
		}
		delete(known, job.UID)
	}
	for _, job := range before {
		if _, isGone := known[job.UID]; isGone {
			job.State, job.Deleted, job.LastStop, job.Explanation = history.StateDeleted, true, "", workload.Explanation{}
			changed = append(changed, job)
		}
	}
	return changed
}

// watchJobs returns a channel that tells when any job has changed. Where a watch fails, the regular list makes up for it.
func (w *workspace) watchJobs(ctx context.Context, selection client.ListOptions) (<-chan struct{}, error) {
	config := rest.CopyConfig(w.config)
	config.Timeout = 0
	watching, err := client.NewWithWatch(config, client.Options{Scheme: program.NewScheme(), Mapper: w.RESTMapper()})
	if err != nil {
		return nil, err
	}
	custom, _ := w.customTypes()
	changed := make(chan struct{}, 1)
	for _, kind := range slices.Concat(builtInTypes(), custom) {
		list := &metav1.PartialObjectMetadataList{}
		list.SetGroupVersionKind(kind.GroupVersionKind)
		go wait.UntilWithContext(ctx, func(ctx context.Context) {
			watcher, err := watching.Watch(ctx, list, &client.ListOptions{Namespace: selection.Namespace, LabelSelector: selection.LabelSelector})
			if err != nil {
				return
			}
			for range watcher.ResultChan() {
				select {
				case changed <- struct{}{}:
				default:
				}
			}
		}, positionsInterval)
	}
	return changed, nil
}

// sayingEachOnce returns an environment that repeats no note and no warning.
func (e *environment) sayingEachOnce() *environment {
	once := *e
	once.ErrOut = &onceWriter{to: e.ErrOut}
	return &once
}

type onceWriter struct {
	to      io.Writer
	written sync.Map
}

func (w *onceWriter) Write(text []byte) (int, error) {
	if _, isRepeat := w.written.LoadOrStore(string(text), true); isRepeat {
		return len(text), nil
	}
	return w.to.Write(text)
}

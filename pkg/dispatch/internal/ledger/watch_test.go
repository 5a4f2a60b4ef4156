package ledger

import (
	"context"
	"errors"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
)

// The server's cache lags, and has no Assignment. Only a request without a resourceVersion gets the latest state.
func TestTheWatchBeginsWithALiveList(t *testing.T) {
	for name, canStream := range map[string]bool{"a server that streams lists": true, "one that does not": false} {
		stateAt := func(options metav1.ListOptions) []workload.Assignment {
			if options.ResourceVersion != "" {
				return nil
			}
			return []workload.Assignment{*named("just-ordered", "2")}
		}
		server := &toolscache.ListWatch{
			ListWithContextFunc: func(_ context.Context, options metav1.ListOptions) (runtime.Object, error) {
				return &workload.AssignmentList{Items: stateAt(options)}, nil
			},
			WatchFuncWithContext: func(_ context.Context, options metav1.ListOptions) (watch.Interface, error) {
				events := watch.NewRaceFreeFake()
				if options.SendInitialEvents == nil {
					return events, nil
				}
				if !canStream {
					return nil, errors.New("sendInitialEvents is forbidden")
				}
				for _, a := range stateAt(options) {
					events.Add(&a)
				}
				end := named("", "2")
				end.Annotations = map[string]string{metav1.InitialEventsAnnotationKey: "true"}
				events.Action(watch.Bookmark, end)
				return events, nil
			},
		}
		l := New(nil, nil, func(_, _ *workload.Assignment) {})
		if err := l.Watch(t.Context(), server); err != nil || len(l.All()) != 1 {
			t.Errorf("%s: got %v and %v", name, l.All(), err)
		}
	}
}

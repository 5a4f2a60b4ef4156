package job

import (
	"strconv"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
)

func TestEventsAreRateLimitedAndBounded(t *testing.T) {
	at := func(reason string, seconds int) workload.Event {
		return workload.Event{Reason: reason, Message: strconv.Itoa(seconds), Time: metav1.NewTime(time.Unix(int64(seconds), 0))}
	}
	var events []workload.Event
	for seconds := range 45 {
		events = addEvent(events, at("BackOff", seconds))
	}
	if len(events) != 1 || events[0].Message != "30" {
		t.Errorf("an event a second left %v, want the one of second 30", events)
	}
	for i := range 100 {
		events = addEvent(events, at("Reason"+strconv.Itoa(i), 100+i))
	}
	if len(events) != maxEvents || events[maxEvents-1].Reason != "Reason99" {
		t.Errorf("got %d events, the last %v", len(events), events[len(events)-1])
	}
}

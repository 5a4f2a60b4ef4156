package harness

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"
)

// Timeout bounds every wait. It is long because it is reached only by a test that fails.
const Timeout = 2 * time.Minute

const (
	firstPause   = 100 * time.Millisecond
	longestPause = time.Second
)

var errNotYet = errors.New("it did not")

// Eventually retries check until it returns nil. The goal completes "waiting for …", and the
// details are printed if the wait fails.
func Eventually(t testing.TB, goal string, check func() error, details ...func() string) {
	t.Helper()
	deadline := time.Now().Add(Timeout)
	// The pauses grow, as polling by many tests would slow what they wait for.
	for pause := firstPause; ; pause = min(pause*5/4, longestPause) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Errorf("Gave up waiting for %s: %v", goal, err)
			for _, detail := range details {
				t.Log(detail())
			}
			t.FailNow()
		}
		time.Sleep(pause)
	}
}

// Consistently fails the test if check returns an error at any time in the period. Where an event
// proves that the controllers have acted, wait for that instead.
func Consistently(t testing.TB, period time.Duration, claim string, check func() error) {
	t.Helper()
	for deadline := time.Now().Add(period); ; time.Sleep(longestPause / 4) {
		if err := check(); err != nil {
			t.Fatalf("Expected that %s: %v", claim, err)
		}
		if time.Now().After(deadline) {
			return
		}
	}
}

// WaitFor reads an object again and again until done, which looks at it, returns true. The object
// need not exist yet. The goal completes "waiting for NAME to …".
func (s Session) WaitFor(t testing.TB, object client.Object, goal string, done func() bool) {
	t.Helper()
	Eventually(t, object.GetName()+" to "+goal, func() error {
		if err := s.refresh(t, object); err != nil {
			return err
		}
		if !done() {
			return errNotYet
		}
		return nil
	}, func() string { return s.describe(t, object) })
}

// WaitForCondition waits until an object of any kind has a condition, such as "Complete" or
// "Ready=False", and returns it.
func (s Session) WaitForCondition(t testing.TB, object client.Object, condition string) metav1.Condition {
	t.Helper()
	conditionType, status, found := strings.Cut(condition, "=")
	if !found {
		status = string(metav1.ConditionTrue)
	}
	s.WaitFor(t, object, "be "+condition, func() bool { return string(Condition(object, conditionType).Status) == status })
	return Condition(object, conditionType)
}

// Condition returns a condition of an object of any kind, or the zero value.
func Condition(object client.Object, conditionType string) metav1.Condition {
	var view struct {
		Status struct{ Conditions []metav1.Condition }
	}
	if yaml.Unmarshal([]byte(toYAML(object)), &view) == nil {
		if condition := meta.FindStatusCondition(view.Status.Conditions, conditionType); condition != nil {
			return *condition
		}
	}
	return metav1.Condition{}
}

// WaitForEvent waits for an event about an object, with this reason and a message that contains the text.
func (s Session) WaitForEvent(t testing.TB, object client.Object, reason, text string) (found corev1.Event) {
	t.Helper()
	Eventually(t, fmt.Sprintf("an event %s on %s with %q", reason, object.GetName(), text), func() error {
		for _, found = range s.Events(t, object) {
			if found.Reason == reason && strings.Contains(found.Message, text) {
				return nil
			}
		}
		return errors.New("there is none")
	}, func() string { return s.describe(t, object) })
	return found
}

// WaitUntilGone waits until an object no longer exists.
func (s Session) WaitUntilGone(t testing.TB, object client.Object) {
	t.Helper()
	Eventually(t, object.GetName()+" to be gone", func() error {
		err := s.refresh(t, object.DeepCopyObject().(client.Object))
		if err == nil {
			return errors.New("it exists")
		}
		return client.IgnoreNotFound(err)
	}, func() string { return s.describe(t, object) })
}

// describe prints an object as the server has it now, and its events.
func (s Session) describe(t testing.TB, object client.Object) string {
	current := object.DeepCopyObject().(client.Object)
	if err := s.refresh(t, current); apierrors.IsNotFound(err) {
		return object.GetName() + " does not exist"
	} else if err != nil {
		return fmt.Sprintf("%s cannot be read: %v", object.GetName(), err)
	}
	current.SetManagedFields(nil)
	text := abridge(toYAML(current))
	var events corev1.EventList
	if s.Client.List(t.Context(), &events, client.InNamespace(s.Namespace)) == nil {
		for _, event := range events.Items {
			if event.InvolvedObject.UID == current.GetUID() {
				text += fmt.Sprintf("Event %s %s: %s\n", event.Type, event.Reason, event.Message)
			}
		}
	}
	return text
}

// abridge keeps the metadata and the status of an object that holds a whole schema.
func abridge(text string) string {
	const keep = 4000
	if len(text) <= 3*keep {
		return text
	}
	return text[:keep] + "\n…\n" + text[len(text)-keep:]
}

func toYAML(value any) string {
	data, err := yaml.Marshal(value)
	if err != nil {
		return err.Error()
	}
	return string(data)
}

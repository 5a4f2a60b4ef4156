package harness

import (
	"errors"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/jobferry/jobferry/test/sandbox"
)

// Session is one identity working in one namespace. Its methods fail the test on an error; use
// Client or the Try methods when the error is the point.
type Session struct {
	sandbox.Access
	Namespace string
}

// As returns a session in the namespace default.
func As(access sandbox.Access) Session {
	return Session{Access: access, Namespace: metav1.NamespaceDefault}
}

// In returns the same identity in another namespace.
func (s Session) In(namespace string) Session {
	s.Namespace = namespace
	return s
}

// NewNamespace creates a namespace and returns the same identity in it.
func (s Session) NewNamespace(t testing.TB) Session {
	t.Helper()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: UniqueName(t)}}
	s.Create(t, namespace)
	return s.In(namespace.Name)
}

// Result is the outcome of a command.
type Result struct {
	Stdout, Stderr string
	// Err is nil if the command exited with 0.
	Err error
}

// TryKubectl runs kubectl in the session's namespace, with this standard input.
func (s Session) TryKubectl(t testing.TB, stdin string, args ...string) Result {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd := s.Command(t, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	err := cmd.Run()
	return Result{Stdout: stdout.String(), Stderr: stderr.String(), Err: err}
}

// Command returns a kubectl in the session's namespace, which ends with the test.
func (s Session) Command(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	if len(args) > 0 && args[0] == "kcp" {
		Program(t, "kubectl-kcp-workload")
	}
	if s.Namespace != metav1.NamespaceDefault {
		// kubectl finds a plugin only if no flag comes first, and what follows -- is not its own.
		end := slices.Index(args, "--")
		if end < 0 {
			end = len(args)
		}
		args = slices.Concat(args[:end], []string{"--namespace=" + s.Namespace}, args[end:])
	}
	return Sandbox().Kubectl(t.Context(), s.Access, args...)
}

// Kubectl runs kubectl and returns its standard output.
func (s Session) Kubectl(t testing.TB, args ...string) string {
	t.Helper()
	return s.mustKubectl(t, "", args...)
}

// Apply runs kubectl apply on a manifest, and returns its standard output.
func (s Session) Apply(t testing.TB, manifest string) string {
	t.Helper()
	return s.mustKubectl(t, manifest, "apply", "--filename=-")
}

// TryApply runs kubectl apply on a manifest.
func (s Session) TryApply(t testing.TB, manifest string) Result {
	t.Helper()
	return s.TryKubectl(t, manifest, "apply", "--filename=-")
}

// Plugin runs kubectl kcp workload and returns its standard output.
func (s Session) Plugin(t testing.TB, args ...string) string {
	t.Helper()
	return s.Kubectl(t, append([]string{"kcp", "workload"}, args...)...)
}

// TryPlugin runs kubectl kcp workload.
func (s Session) TryPlugin(t testing.TB, args ...string) Result {
	t.Helper()
	return s.TryKubectl(t, "", append([]string{"kcp", "workload"}, args...)...)
}

func (s Session) mustKubectl(t testing.TB, stdin string, args ...string) string {
	t.Helper()
	result := s.TryKubectl(t, stdin, args...)
	if result.Err != nil {
		t.Fatalf("kubectl %s: %v\n%s%s", strings.Join(args, " "), result.Err, result.Stdout, result.Stderr)
	}
	return result.Stdout
}

// Create creates objects, in the session's namespace unless they name one, and fills them in from
// the server's answer.
func (s Session) Create(t testing.TB, objects ...client.Object) {
	t.Helper()
	for _, object := range objects {
		Must(t, s.TryCreate(t, object))
	}
}

// TryCreate is Create for an object that may be refused.
func (s Session) TryCreate(t testing.TB, object client.Object) error {
	s.qualify(object)
	return s.Client.Create(t.Context(), object)
}

// Get reads an object that has its name set, replacing all else in it.
func (s Session) Get(t testing.TB, object client.Object) {
	t.Helper()
	Must(t, s.refresh(t, object))
}

// List reads the objects in the session's namespace.
func (s Session) List(t testing.TB, list client.ObjectList, options ...client.ListOption) {
	t.Helper()
	Must(t, s.Client.List(t.Context(), list, append(options, client.InNamespace(s.Namespace))...))
}

// Edit reads an object, lets change modify it, and sends the difference as a merge patch.
func (s Session) Edit(t testing.TB, object client.Object, change func()) {
	t.Helper()
	Must(t, s.TryEdit(t, object, change))
}

// TryEdit is Edit for a change that may be refused.
func (s Session) TryEdit(t testing.TB, object client.Object, change func()) error {
	t.Helper()
	s.Get(t, object)
	before := object.DeepCopyObject().(client.Object)
	change()
	return s.Client.Patch(t.Context(), object, client.MergeFrom(before))
}

// Delete deletes objects and, as kubectl does, their dependents in the background.
func (s Session) Delete(t testing.TB, objects ...client.Object) {
	t.Helper()
	for _, object := range objects {
		s.qualify(object)
		Must(t, s.Client.Delete(t.Context(), object, client.PropagationPolicy(metav1.DeletePropagationBackground)))
	}
}

// DeleteCRD deletes a CRD and waits until it is gone.
//
// An API server's finalizer fails while the CRD's cache is starting. If its retry then conflicts, it does
// nothing more for five minutes unless the CRD changes. So this keeps changing it.
func (s Session) DeleteCRD(t testing.TB, name string) {
	t.Helper()
	crd := &apiextensionsv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: name}}
	s.Delete(t, crd)
	Eventually(t, "CRD "+name+" to be gone", func() error {
		before := crd.DeepCopy()
		crd.Labels = map[string]string{"tried": strconv.FormatInt(time.Now().Unix(), 10)}
		if err := s.Client.Patch(t.Context(), crd, client.MergeFrom(before)); err != nil {
			return client.IgnoreNotFound(err)
		}
		return errors.New("it exists")
	}, func() string { return s.describe(t, crd) })
}

// Events returns the events about an object, which must have been created or read.
func (s Session) Events(t testing.TB, object client.Object) []corev1.Event {
	t.Helper()
	var events corev1.EventList
	s.List(t, &events)
	return slices.DeleteFunc(events.Items, func(e corev1.Event) bool { return e.InvolvedObject.UID != object.GetUID() })
}

// qualify gives a namespaced object the session's namespace, unless it has one.
func (s Session) qualify(object client.Object) {
	if namespaced, err := s.Client.IsObjectNamespaced(object); object.GetNamespace() == "" && (namespaced || err != nil) {
		object.SetNamespace(s.Namespace)
	}
}

func (s Session) refresh(t testing.TB, object client.Object) error {
	s.qualify(object)
	return s.Client.Get(t.Context(), client.ObjectKeyFromObject(object), object)
}

// RequireMentions fails the test unless the text has each phrase, however it is aligned.
func RequireMentions(t testing.TB, text string, phrases ...string) {
	t.Helper()
	words := strings.Join(strings.Fields(text), " ")
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) && !strings.Contains(words, phrase) {
			t.Errorf("want %q in:\n%s", phrase, text)
		}
	}
}

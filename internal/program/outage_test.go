package program

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	ctrl "sigs.k8s.io/controller-runtime"
)

func TestOnlyWhatWaitingMendsIsAnOutage(t *testing.T) {
	for code, want := range map[int]bool{
		http.StatusOK: false, http.StatusUnauthorized: false, http.StatusForbidden: false, http.StatusNotFound: false,
		http.StatusTooManyRequests: true, http.StatusInternalServerError: true, http.StatusServiceUnavailable: true,
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }))
		if err := findOutage(t.Context(), server.Client(), server.URL); (err != nil) != want {
			t.Errorf("a %d gave %v", code, err)
		}
		server.Close()
	}

	untrusted := httptest.NewTLSServer(http.NotFoundHandler())
	if err := findOutage(t.Context(), &http.Client{}, untrusted.URL); err != nil {
		t.Errorf("an unknown authority gave %v", err)
	}
	untrusted.Close()
	if err := findOutage(t.Context(), &http.Client{}, untrusted.URL); err == nil {
		t.Error("a server that is gone is no outage")
	}
}

// freeAddress returns an address on loopback that nothing listens on.
func freeAddress() string {
	server := httptest.NewServer(nil)
	defer server.Close()
	return server.Listener.Addr().String()
}

func statusOf(url string) int {
	response, err := http.Get(url)
	if err != nil {
		return 0
	}
	defer response.Body.Close() //nolint:errcheck // It is not read.
	return response.StatusCode
}

func TestAProgramThatWaitsIsAliveAndNotReady(t *testing.T) {
	flags := Flags{ProbeAddress: freeAddress()}
	probe := func() string {
		return fmt.Sprint(statusOf("http://"+flags.ProbeAddress+"/healthz"), statusOf("http://"+flags.ProbeAddress+"/readyz"))
	}
	// The server is away for the first request, so the second comes while the program waits.
	var requests atomic.Int32
	var whileWaiting atomic.Value
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if requests.Add(1) == 1 {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		whileWaiting.Store(probe())
	}))
	defer server.Close()

	if err := flags.WaitForServer(t.Context(), &rest.Config{Host: server.URL}); err != nil {
		t.Fatal(err)
	}
	if got := whileWaiting.Load(); got != "200 404" {
		t.Errorf("while it waited, the probes got %v", got)
	}
	if got := probe(); got != "0 0" {
		t.Errorf("the address is not free for the manager: the probes got %s", got)
	}
}

func TestWaitingEndsWithTheContext(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if err := new(Flags).WaitForServer(ctx, &rest.Config{Host: "http://" + freeAddress()}); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestOnlyAFreshStartKeepsAnIdentity(t *testing.T) {
	identity := func() string {
		lock, err := (&Flags{LeaseDuration: time.Minute}).NewLock(&rest.Config{}, "ns", "lease")
		if err != nil {
			t.Fatal(err)
		}
		return lock.Identity()
	}
	first := identity()
	if identity() == first {
		t.Errorf("two starts are both %s", first)
	}
	t.Setenv(identityVariable, first)
	if got := identity(); got != first {
		t.Errorf("got %s, want %s", got, first)
	}
}

// doomedLock is a Lease that can be taken once, and never renewed.
type doomedLock struct {
	resourcelock.Interface
	taken atomic.Bool
}

func (l *doomedLock) Get(context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	if l.taken.Load() {
		return nil, nil, errors.New("the server is away")
	}
	return nil, nil, apierrors.NewNotFound(schema.GroupResource{Resource: "leases"}, "lease")
}

func (l *doomedLock) Create(context.Context, resourcelock.LeaderElectionRecord) error {
	l.taken.Store(true)
	return nil
}

func (*doomedLock) Update(context.Context, resourcelock.LeaderElectionRecord) error {
	return errors.New("the server is away")
}

// LostLease goes by controller-runtime's words, so this has a real manager say them.
func TestALostLeaseIsRecognised(t *testing.T) {
	flags := Flags{LeaseDuration: 300 * time.Millisecond, WatchTimeout: time.Minute, MetricsAddress: "0"}
	config := &rest.Config{Host: "http://" + freeAddress()}
	lock, err := flags.NewLock(config, "ns", "lease")
	if err != nil {
		t.Fatal(err)
	}
	mgr, err := flags.NewManager(config, ctrl.Options{LeaderElectionResourceLockInterface: &doomedLock{Interface: lock}})
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if err := mgr.Start(ctx); !LostLease(err) {
		t.Errorf("the manager ended with %v", err)
	}
	if LostLease(nil) || LostLease(context.Canceled) {
		t.Error("another end passes for a lost Lease")
	}
}

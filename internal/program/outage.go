package program

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
)

// A kubelet waits up to five minutes before it restarts a container that keeps exiting. So a program must not keep
// exiting while its API server is away.

const (
	// identityVariable carries a replica's identity through StartAfresh.
	identityVariable = "JOBFERRY_LEASE_IDENTITY"

	serverPoll    = 2 * time.Second
	serverTimeout = 5 * time.Second
)

// NewLock returns a lock on a Lease, under an identity that no other process has.
func (f *Flags) NewLock(config *rest.Config, namespace, name string) (resourcelock.Interface, error) {
	identity := os.Getenv(identityVariable)
	if identity == "" {
		host, err := os.Hostname()
		if err != nil {
			return nil, err
		}
		identity = host + "_" + string(uuid.NewUUID())
	}
	return resourcelock.NewFromKubeconfig(resourcelock.LeasesResourceLock, namespace, name,
		resourcelock.ResourceLockConfig{Identity: identity}, config, f.renewDeadline())
}

// LostLease reports whether a manager ended because it could not renew its Lease. controller-runtime has no error
// value for that.
func LostLease(err error) bool {
	return err != nil && strings.Contains(err.Error(), "leader election lost")
}

// StartAfresh replaces the program by a new run of itself, in the same process. Nothing of this run is left, as
// after an exit, so the new one may keep its identity and need not wait for its own Lease to run out.
// It returns only if that fails.
func StartAfresh(lock resourcelock.Interface) error {
	program, err := os.Executable()
	if err == nil {
		err = os.Setenv(identityVariable, lock.Identity())
	}
	if err == nil {
		klog.Flush()
		err = syscall.Exec(program, os.Args, os.Environ())
	}
	return fmt.Errorf("starting afresh: %w", err)
}

// WaitForServer returns once an API server is up, or has shown a fault that waiting does not mend. Until then
// the program is alive and not ready.
func (f *Flags) WaitForServer(ctx context.Context, config *rest.Config) error {
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return err
	}
	isUp := func(ctx context.Context) (bool, error) {
		err := findOutage(ctx, httpClient, config.Host)
		if err != nil && ctx.Err() == nil {
			ctrl.Log.Error(err, "Waiting for the API server", "server", config.Host)
		}
		return err == nil, nil
	}
	if up, _ := isUp(ctx); up {
		return nil
	}
	if f.ProbeAddress != "0" && f.ProbeAddress != "" {
		probes := http.NewServeMux()
		probes.HandleFunc("/healthz", func(http.ResponseWriter, *http.Request) {})
		server := &http.Server{Addr: f.ProbeAddress, Handler: probes, ReadHeaderTimeout: serverTimeout}
		go server.ListenAndServe() //nolint:errcheck // The manager binds the same address, and reports what is wrong with it.
		defer server.Close()       //nolint:errcheck // A probe that is cut off is repeated.
	}
	return wait.PollUntilContextCancel(ctx, serverPoll, false, isUp)
}

func findOutage(ctx context.Context, httpClient *http.Client, host string) error {
	ctx, cancel := context.WithTimeout(ctx, serverTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, host+"/version", nil)
	if err != nil {
		// The address is wrong, and the first real request says so.
		return nil
	}
	response, err := httpClient.Do(request)
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return nil
	}
	if err != nil {
		return err
	}
	defer response.Body.Close() //nolint:errcheck // It is not read.
	if response.StatusCode >= http.StatusInternalServerError || response.StatusCode == http.StatusTooManyRequests {
		return errors.New(response.Status)
	}
	return nil
}

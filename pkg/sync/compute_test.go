package sync

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// scriptedKCP answers each read with err, and notes what was read.
type scriptedKCP struct {
	client.Reader
	err     error
	read    []string
	bounded bool
}

func (k *scriptedKCP) Get(ctx context.Context, key client.ObjectKey, _ client.Object, _ ...client.GetOption) error {
	k.read = append(k.read, key.Name)
	_, k.bounded = ctx.Deadline()
	return k.err
}

func TestASyncerIsReadyFromItsFirstContactWithKCP(t *testing.T) {
	away := errors.New("kcp is away")
	kcp := &scriptedKCP{}
	ready := &readiness{kcp: kcp, target: "east"}
	for _, step := range []struct {
		name         string
		answer, want error
	}{
		{"before any contact", away, away},
		{"at the first contact", nil, nil},
		{"in a later outage", away, nil},
	} {
		kcp.err = step.answer
		if err := ready.check(httptest.NewRequest(http.MethodGet, "/readyz", nil)); !errors.Is(err, step.want) {
			t.Errorf("%s: got %v, want %v", step.name, err, step.want)
		}
	}
	if len(kcp.read) != 2 || kcp.read[0] != "east" || !kcp.bounded {
		t.Errorf("read %q, with a deadline: %t", kcp.read, kcp.bounded)
	}
}

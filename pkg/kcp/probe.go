package kcp

import (
	"context"
	"encoding/json"
	"strconv"
	"strings"
	"time"

	"github.com/kcp-dev/logicalcluster/v3"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubeversion "k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/rest"
)

const (
	probeInterval = 10 * time.Second
	// probeRetry is short because a shard needs a few seconds to serve a new export.
	probeRetry = 2 * time.Second
)

// probe is the result of asking a shard for a binding and for its version.
type probe struct {
	err error
	// old is true if the shard has answered, and was then not known to run kcp v0.31 or later.
	old bool
}

// keepProbing runs until the context ends.
func (s *shard) keepProbing(ctx context.Context) {
	for {
		needed, result := s.needsWorkarounds(), s.probe(ctx)
		s.lastProbe.Store(&result)
		if s.needsWorkarounds() != needed {
			s.tenants.markStale()
		}
		pause := probeInterval
		if result.err != nil {
			pause = probeRetry
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

func (s *shard) probe(ctx context.Context) probe {
	ctx, cancel := context.WithTimeout(ctx, shardPatience)
	defer cancel()
	result := probe{old: s.needsWorkarounds()}
	everywhere, err := s.client(logicalcluster.Wildcard, s.tenants.httpClient)
	if err == nil {
		err = about(everywhere.Get(), bindingResource).Param("limit", "1").Do(ctx).Error()
	}
	if result.err = err; err != nil {
		return result
	}
	recent, err := IsRecent(ctx, everywhere)
	// Only an answer changes what is known. A refusal counts as old, since the workarounds do little harm.
	if err == nil || apierrors.ReasonForError(err) != metav1.StatusReasonUnknown {
		result.old = !recent
	}
	return result
}

func (s *shard) needsWorkarounds() bool {
	result := s.lastProbe.Load()
	return result != nil && result.old
}

// IsRecent reports whether a server is kcp v0.31 or later. It goes by the Kubernetes that kcp is built on,
// which was 1.35 for that release, because only some builds carry kcp's own version.
func IsRecent(ctx context.Context, server rest.Interface) (bool, error) {
	body, err := server.Get().AbsPath("version").DoRaw(ctx)
	if err != nil {
		return false, err
	}
	var info kubeversion.Info
	if err := json.Unmarshal(body, &info); err != nil {
		return false, err
	}
	minor, err := strconv.Atoi(strings.TrimSuffix(info.Minor, "+"))
	return minor >= 35, err
}

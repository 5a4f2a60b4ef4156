package agent

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/jobferry/jobferry/internal/relay"
)

// place is where the next read of a container's log begins.
type place struct {
	cursor relay.Cursor
	// tail limits the first read only.
	tail *int64
}

func (s *inquiry) newPlace(src source, tail *int64) *place {
	if cursor, resumed := s.query.Resume[src.key()]; resumed {
		return &place{cursor: cursor}
	}
	return &place{cursor: relay.Cursor{Time: s.since}, tail: tail}
}

// read sends a container's lines from a place on, and moves the place past them.
func (s *inquiry) read(ctx context.Context, src source, at *place, follow bool) error {
	options := &corev1.PodLogOptions{Container: src.container, Follow: follow, Previous: s.query.Previous, Timestamps: true, TailLines: at.tail}
	if !at.cursor.Time.IsZero() {
		// The cluster takes whole seconds, so it sends some lines again.
		options.SinceTime = new(metav1.NewTime(at.cursor.Time))
	}
	log, err := s.cluster.Pods(s.podNamespace).GetLogs(src.pod.Name, options).Stream(ctx)
	if apierrors.IsForbidden(err) {
		return lacksRight("read logs", err)
	} else if err != nil {
		return fmt.Errorf("cannot read the log of %s: %w", src, err)
	}
	defer log.Close() //nolint:errcheck // It was only read.

	skip := at.cursor.Skipper()
	err = relay.SplitLines(log, at.cursor.Time, func(stamp time.Time, text []byte) {
		if !skip(stamp) {
			at.cursor.Advance(stamp)
			s.send(relay.Frame{Line: &relay.Line{Pod: src.pod.Name, Container: src.container, Time: stamp, Text: text}})
		}
	})
	if at.tail != nil && at.cursor.Lines == 0 {
		// What the tail left out stays out.
		at.cursor.Time = s.started
	}
	at.tail = nil
	if err != nil {
		return fmt.Errorf("the log of %s broke off: %w", src, err)
	}
	return nil
}

func lacksRight(action string, err error) error {
	return fmt.Errorf("the cluster does not let its syncer %s; ask the provider to run 'kubectl kcp workload sync' again and apply the result: %w", action, err)
}

// hopeless reports whether no other read can succeed after this error.
func hopeless(ctx context.Context, err error) bool {
	return err != nil && (ctx.Err() != nil || apierrors.IsForbidden(err))
}

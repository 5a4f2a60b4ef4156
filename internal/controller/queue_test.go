package controller

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
)

func run(t *testing.T, queue *Queue[string]) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
	defer cancel()
	queue.Run(ctx)
}

func TestErrorsPanicsAndHangsAreRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		passes := 0
		queue := New(Options[string]{Name: "retries", Workers: 1, Reconcile: func(ctx context.Context, _ string) error {
			switch passes++; passes {
			case 1:
				return errors.New("failed")
			case 2:
				panic("malformed")
			case 3:
				<-ctx.Done()
				return ctx.Err()
			}
			return nil
		}})
		before := testutil.ToFloat64(failures.WithLabelValues("retries"))
		queue.Add("key")
		if run(t, queue); passes != 4 {
			t.Errorf("there were %d passes, want 4", passes)
		}
		if counted := testutil.ToFloat64(failures.WithLabelValues("retries")) - before; counted != 3 {
			t.Errorf("%v failures were counted, want 3", counted)
		}
	})
}

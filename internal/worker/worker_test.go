package worker

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func run(t *testing.T, pool *Pool[string]) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
	defer cancel()
	pool.Run(ctx)
}

func TestGroupsTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var order []string
		pool := New(Options[string]{Workers: 1, Group: func(key string) string { return key[:1] }, Reconcile: func(_ context.Context, key string) error {
			order = append(order, key)
			return nil
		}})
		pool.Add("a1", "a2", "a3", "a4", "b1", "a1", "c1", "b2")
		run(t, pool)
		if want := []string{"a1", "b1", "c1", "a2", "b2", "a3", "a4"}; !slices.Equal(order, want) {
			t.Errorf("got the order %v, want %v", order, want)
		}
	})
}

func TestErrorsPanicsAndHangsAreRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		passes := 0
		pool := New(Options[string]{Workers: 1, Reconcile: func(ctx context.Context, _ string) error {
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
		pool.Add("key")
		if run(t, pool); passes != 4 {
			t.Errorf("there were %d passes, want 4", passes)
		}
	})
}

func TestAnEarlierPassMeetsADeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began, passes := time.Now(), map[string][]time.Duration{}
		pool := New(Options[string]{Workers: 1, Reconcile: func(_ context.Context, key string) error {
			passes[key] = append(passes[key], time.Since(began))
			return nil
		}})
		pool.AddWithin("left", time.Minute)
		pool.AddWithin("met", time.Minute)
		pool.AddAfter("met", time.Second)
		time.AfterFunc(2*time.Minute, func() { pool.AddWithin("left", time.Minute) })
		run(t, pool)
		if want := map[string][]time.Duration{"left": {time.Minute, 3 * time.Minute}, "met": {time.Second}}; !reflect.DeepEqual(passes, want) {
			t.Errorf("got passes at %v, want %v", passes, want)
		}
	})
}

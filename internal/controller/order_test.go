package controller

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	qt "github.com/jobferry/jobferry/internal/queuetest"
)

func initial(key string) string { return key[:1] }

func TestGroupsTakeTurns(t *testing.T) {
	for name, pool := range map[string]func(string) string{"with no pools": nil, "within a pool": func(string) string { return "shard" }} {
		synctest.Test(t, func(t *testing.T) {
			var order []string
			queue := New(Options[string]{Name: "turns", Workers: 1, Group: initial, Pool: pool, Reconcile: func(_ context.Context, key string) error {
				order = append(order, key)
				return nil
			}})
			queue.Add("a1", "a2", "a3", "a4", "b1", "a1", "c1", "b2")
			run(t, queue)
			if want := []string{"a1", "b1", "c1", "a2", "b2", "a3", "a4"}; !slices.Equal(order, want) {
				t.Errorf("%s: got the order %v, want %v", name, order, want)
			}
		})
	}
}

func TestPoolsThatHangDelayNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var begun Map[string, int]
		answer := make(chan struct{})
		queue := New(Options[string]{Name: "pools", Workers: 2, Group: initial, Pool: initial, Reconcile: func(_ context.Context, key string) error {
			begun.Update(initial(key), func(count int) int { return count + 1 })
			if initial(key) != "d" {
				<-answer
			}
			return nil
		}})
		go queue.Run(t.Context())
		for _, pool := range []string{"a", "b", "c", "d"} {
			for i := range 50 {
				queue.Add(fmt.Sprint(pool, i))
			}
			synctest.Wait()
		}
		if got, want := begun.Clone(), map[string]int{"a": 2, "b": 2, "c": 2, "d": 50}; !maps.Equal(got, want) || queue.Idle() {
			t.Errorf("while three pools hang, these have begun: %v, want %v. Idle: %t", got, want, queue.Idle())
		}

		close(answer)
		synctest.Wait()
		if got, want := begun.Clone(), map[string]int{"a": 50, "b": 50, "c": 50, "d": 50}; !maps.Equal(got, want) || !queue.Idle() {
			t.Errorf("in the end, these have begun: %v, want %v. Idle: %t", got, want, queue.Idle())
		}
	})
}

// A workspace's shard is unknown at first, and can change its address.
func TestAKeyThatChangesPoolsIsNeitherLostNorWorkedOnTwiceAtOnce(t *testing.T) {
	for seed := range uint64(20) {
		synctest.Test(t, func(t *testing.T) {
			random := qt.NewRandom(seed)
			var poolOf Map[string, string]
			var isAsked, isBusy [30]atomic.Bool
			queue := New(Options[int]{
				Name: "changing", Workers: 2,
				Group: func(key int) string { return fmt.Sprint(key % 5) },
				Pool:  func(key int) string { return poolOf.Get(fmt.Sprint(key % 5)) },
				Reconcile: func(_ context.Context, key int) error {
					if isBusy[key].Swap(true) {
						t.Errorf("seed %d: two workers have the key %d", seed, key)
					}
					defer isBusy[key].Store(false)
					isAsked[key].Store(false)
					time.Sleep(time.Duration(key) * time.Millisecond)
					return nil
				},
			})
			go queue.Run(t.Context())
			for range 500 {
				key := random.IntN(len(isAsked))
				poolOf.Set(fmt.Sprint(key%5), fmt.Sprint(random.IntN(2*fullPools)))
				isAsked[key].Store(true)
				queue.Add(key)
				time.Sleep(time.Duration(random.IntN(3)) * time.Millisecond)
			}
			time.Sleep(time.Minute)
			for key := range isAsked {
				if isAsked[key].Load() {
					t.Errorf("seed %d: the key %d still waits", seed, key)
				}
			}
		})
	}
}

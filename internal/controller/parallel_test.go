package controller

import (
	"context"
	"errors"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
)

func TestASharedReadIsNeverOlderThanTheCall(t *testing.T) {
	const callers, calls = 16, 200
	var stored, reads atomic.Int64
	shared := &SharedRead[string]{Read: func(context.Context) (string, error) {
		value := stored.Load()
		runtime.Gosched()
		if reads.Add(1)%7 == 0 {
			return "", errors.New("failed")
		}
		return strconv.FormatInt(value, 10), nil
	}}
	var running sync.WaitGroup
	for range callers {
		running.Go(func() {
			for range calls {
				written := stored.Add(1)
				value, err := shared.Get(t.Context())
				if got, _ := strconv.ParseInt(value, 10, 64); err == nil && got < written {
					t.Errorf("read %q after %d was written", value, written)
				}
			}
		})
	}
	running.Wait()
	if reads.Load() == callers*calls {
		t.Error("no read was shared")
	}
}

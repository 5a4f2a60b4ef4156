package dashboard

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestMemo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const slowRead = 3 * time.Second
		var reads atomic.Int64
		m := newMemo(pace{t.Context(), time.Minute, freshFor}, func(context.Context, Warn, int) (int, error) {
			answer := int(reads.Add(1))
			time.Sleep(slowRead)
			return answer, nil
		})
		expect := func(what string, want int, wantReading bool) {
			t.Helper()
			ctx, cancel := context.WithTimeout(t.Context(), pagePatience)
			defer cancel()
			if latest, isReading := m.begin(0).await(ctx); latest.value != want || isReading != wantReading {
				t.Errorf("%s: the answer is %d and reading is %t, want %d and %t", what, latest.value, isReading, want, wantReading)
			}
		}
		expect("at first", 0, true)
		expect("during that read", 0, true)
		time.Sleep(slowRead * restPerRead)
		expect("while it rests", 1, false)
		time.Sleep(slowRead)
		expect("once that is stale", 1, true)

		m.forget()
		expect("after a change", 0, true)
		time.Sleep(slowRead)
		expect("after the read that followed it", 3, false)

		for question := range 2 * keptAnswers {
			m.begin(question).await(t.Context())
		}
		if len(m.entries) != keptAnswers {
			t.Errorf("it keeps %d answers", len(m.entries))
		}
	})
}

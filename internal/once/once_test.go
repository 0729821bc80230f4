package once

import (
	"context"
	"errors"
	"sync"
	"testing"
)

func TestAValueIsMadeOnceAndAnErrorIsNotKept(t *testing.T) {
	var m Map[string, int]
	builds, failure := 0, context.Canceled
	build := func() (int, error) { builds++; return builds, failure }
	if _, err := m.Get("a", build); !errors.Is(err, failure) {
		t.Errorf("the error is %v", err)
	}
	builds, failure = 0, nil
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			if got, err := m.Get("a", build); got != 1 || err != nil {
				t.Errorf("got %d, %v; want the first build's value", got, err)
			}
		})
	}
	callers.Wait()
	if got, _ := m.Get("b", build); got != 2 {
		t.Errorf("another key gave %d, want a value of its own", got)
	}
}

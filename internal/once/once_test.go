package once

import (
	"context"
	"errors"
	"sync"
	"testing"
)

func TestAValueIsMadeOnceAndAnErrorIsNotKept(t *testing.T) {
	var m Map[string, int]
	if _, err := m.Get("a", func() (int, error) { return 0, context.Canceled }); !errors.Is(err, context.Canceled) {
		t.Errorf("the error is %v", err)
	}
	builds := 0
	build := func() (int, error) { builds++; return builds, nil }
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

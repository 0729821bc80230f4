package order

import (
	"fmt"
	"testing"
)

func TestGroupsKeepTheOrderOfFirstItems(t *testing.T) {
	if got := fmt.Sprint(Groups([]int{5, 2, 3, 4}, func(n int) int { return n % 2 })); got != "[[5 3] [2 4]]" {
		t.Errorf("got %s", got)
	}
}

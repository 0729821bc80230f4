// Package phrase words the numbers in what the commands print.
package phrase

import "fmt"

// Count gives "1 block" or "2 blocks".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

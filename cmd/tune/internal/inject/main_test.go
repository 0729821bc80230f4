package inject_test

import (
	"testing"

	"lbtune/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

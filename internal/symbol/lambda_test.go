package symbol

import (
	"fmt"
	"testing"
)

func TestLambdas(t *testing.T) {
	for symbol, want := range map[string]string{
		"_Z4eachIZ4mainEUlT_E_EvS0_":                      "[{main main [{1 0}] 0 0 false}]",
		"_Z4eachIZN1SILi1EE2goEPiEUliE0_EvT_":             "[{S::go S<1>::go [{1 1}] 0 0 true}]",
		"_Z4eachIZZN1SILi1EE2goEPiENKUlvE_clEvEUliE_EvT_": "[{S::go S<1>::go [{0 0} {1 0}] 0 0 true}]",
		"_Z4eachILi8E4PairIZ1fvEUliiE_EEvT0_":             "[{f f [{2 0}] 0 -1 false}]",
		"_Z4eachIZ6forallIiZ1fvEUliE_EvT0_EUlvE_EvT_":     "[{forall forall<int, f()::{lambda(int)#1}> [{0 0}] 0 0 true} {f f [{1 0}] 1 1 false}]",
		"_Z1kIiEvT_": "[]",
		"plain":      "[]",
	} {
		if got := fmt.Sprint(Lambdas(symbol)); got != want {
			t.Errorf("%s: got %s, want %s", Signature(symbol), got, want)
		}
	}
}

func TestAPatchedLambdaKeepsItsKernelsName(t *testing.T) {
	const plain = "_Z4eachIZ7projectPKfPfiEUliE_EviT_"
	const wrapped = "_Z4eachI13BoundedLambdaIS0_IZ7projectPKfPfiEUliE_Li256ELi1E8on_sm_90Li256EELi256ELi2E8on_sm_80Li256EEEviT_"
	if Signature(wrapped) != Signature(plain) || Name(wrapped) != Name(plain) || Lambdas(wrapped)[0].Argument != 0 {
		t.Errorf("got %s, want %s", Signature(wrapped), Signature(plain))
	}
}

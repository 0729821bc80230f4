package symbol

import "testing"

func TestNamesThatFrameworksMake(t *testing.T) {
	for symbol, want := range map[string]string{
		"_ZN8__main__7projectB2v1B12cw51cXTLSUwvE5ArrayIfLi2E1C7mutable7alignedE":       "project",
		"_ZN6solver4make12_3clocals_3e4stepB3v12B4cw51E5ArrayIfLi1E1C7mutable7alignedE": "solver::make::step",
		"_kernel_f3_s0_v1_v1___block_id_y":                                              "f3",
		"kernel_blur_x_s2_y_yo___block_id_y":                                            "blur_x.update(1)",
		"kernel_scale_s0":                                                               "kernel_scale_s0",
		"_Z4nameB5cxx11v":                                                               "name[abi:cxx11]",
	} {
		if got := Name(symbol); got != want {
			t.Errorf("Name(%s) = %s, want %s", symbol, got, want)
		}
	}
}

package symbol

import "testing"

func TestMarksAreFoundAndReplaced(t *testing.T) {
	const from, to = "aa265a6b_8_unit_cup_85e0f5f8_15610", "4111e168_4_k_cu_bec7ad07"
	for name, want := range map[string]string{
		"_ZN46_GLOBAL__N__" + from + "4anonEPf":      "_ZN36_GLOBAL__N__" + to + "4anonEPf",
		"_ZN4foo344_INTERNAL_" + from + "2hfEf":      "_ZN4foo334_INTERNAL_" + to + "2hfEf",
		"__nv_static_35__" + from + "__Z2stPf_param": "__nv_static_25__" + to + "__Z2stPf_param",
	} {
		if mark, got := FileMark(name), ReplaceMark(from, to).Replace(name); mark != from || got != want || FileMark(got) != to {
			t.Errorf("%s has the mark %q, and became %s", name, mark, got)
		}
	}
	for _, name := range []string{"_Z2stPf", "_ZN12_GLOBAL__N_14anonEv", ""} {
		if mark := FileMark(name); mark != "" {
			t.Errorf("%s has the mark %q", name, mark)
		}
	}
}

func FuzzFileMark(f *testing.F) {
	f.Add("_ZN46_GLOBAL__N__aa265a6b_8")
	f.Add("__nv_static_99999999999999999999__aa265a6b_")
	f.Fuzz(func(t *testing.T, text string) {
		if mark := FileMark(text); len(mark) > len(text) {
			t.Errorf("the mark %q is longer than its text", mark)
		}
	})
}

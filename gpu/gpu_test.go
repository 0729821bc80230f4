package gpu

import "testing"

func FuzzParseBound(f *testing.F) {
	for _, seed := range []string{"256", "(256, 2)", "64-256,2", "None", "0", "1048575,1048575", "1,,2"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		b, err := ParseBound(text)
		if err != nil {
			return
		}
		if again, err := ParseBound(b.String()); again != b || err != nil {
			t.Errorf("%q is %s, which reads back as %s, %v", text, b, again, err)
		}
		for _, name := range archNames() {
			a, _ := Lookup(name)
			if a.Ignored(b) == "" && a.RegisterCap(b) <= 0 {
				t.Errorf("%s honours %s with no registers", name, b)
			}
		}
	})
}

func FuzzParseDim(f *testing.F) {
	for _, seed := range []string{"256", "16X16", " 8, 8, 4", "0", "1,2,3,4", "1048575,1048575,1048575"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		d, err := ParseDim(text)
		if err != nil {
			return
		}
		if again, err := ParseDim(d.String()); again != d || err != nil || d.Count() < 1 {
			t.Errorf("%q is %s, which reads back as %s, %v", text, d, again, err)
		}
		if d.Count() > MaxBlockThreads && (Launch{Block: d}).Validate() == nil {
			t.Errorf("a block of %s passes", d)
		}
	})
}

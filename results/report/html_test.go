package report

import (
	"context"
	"encoding/json"
	"fmt"
	"html"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"lbtune/internal/fit"
	"lbtune/internal/proc"
	"lbtune/internal/testenv"
	"lbtune/results"
)

func pageStudies() []results.Study {
	app := applicationStudies()
	hostile := hostileStudy(markup)
	hostile.Arch = "sm_80"
	return []results.Study{app[0], sweptStudy(), amdStudy(), searchStudy(4, 2000), app[2], hostile}
}

// probe loads the report into frames of two widths, and writes what the browser made of each into its own page.
const probe = `<!doctype html><pre id="out"></pre>
<iframe width="1280" height="800" src="report.html"></iframe><iframe width="360" height="800" src="report.html"></iframe>
<script>onload = () => out.textContent = JSON.stringify([frames[0], frames[1]].map(w => {
  const d = w.document, all = (q, root = d) => [...root.querySelectorAll(q)], box = e => e.getBoundingClientRect();
  const outside = (a, b) => a.left < b.left - 8 || a.right > b.right + 8 || a.top < b.top - 1 || a.bottom > b.bottom + 1;
  const winner = box(d.querySelector('.registers .winner')), baseline = box(d.querySelector('.registers .baseline'));
  return {
    Overflow: Math.max(...all('html, .scroll:has(.summary)').map(e => e.scrollWidth - e.clientWidth)),
    Active: all('script, img, link, iframe, [src], [onerror], [href]:not([href^="#"])').length,
    DeadLinks: all('.summary a').filter(a => !d.querySelector(a.hash)).length,
    Stray: all('svg').flatMap(s => all('text, .mark', s).filter(e => box(e).width > 0 && outside(box(e), box(s)))).length,
    SmallestText: Math.min(...all('svg').map(s => 12 * box(s).width / 400)),
    ChartsAcross: new Set(all('#study-0 svg').map(s => box(s).left)).size,
    Charts: all('section').map(s => all('svg', s).length),
    WinnerIsLowerRight: winner.top > baseline.bottom && winner.left > baseline.right,
    Steps: all('#study-0 .registers .bands rect').length,
    Spills: all('#study-0 .registers .spills').length,
    Refused: all('#study-0 .heat .refused').map(c => c.textContent),
    Best: d.querySelector('.heat .winner').textContent,
    Paste: d.querySelector('.paste').innerText.trim(),
    LastName: d.querySelector('[href="#study-4"]').textContent,
  };
}))</script>`

type layoutFacts struct {
	Overflow, Active, DeadLinks, Stray, ChartsAcross, Steps, Spills int
	SmallestText                                                    float64
	Charts                                                          []int
	WinnerIsLowerRight                                              bool
	Refused                                                         []string
	Best, Paste, LastName                                           string
}

// browse gives the DOM of a local file, from a browser that resolves no host name.
func browse(t *testing.T, path string) []byte {
	args := []string{"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND", "--allow-file-access-from-files",
		"--user-data-dir=" + t.TempDir(), "--dump-dom", "file://" + path}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // Chromium will not start as root with it
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	dom, err := proc.Command(ctx, testenv.Tool(t, "chromium"), args...).Output()
	if err != nil {
		t.Fatal(err)
	}
	return dom
}

func TestPageInABrowser(t *testing.T) {
	dir := t.TempDir()
	if *update {
		dir = os.TempDir() // to look at
	}
	testenv.Write(t, dir, "report.html", render(t, Options{Format: HTML}, pageStudies()...))
	testenv.Write(t, dir, "program.html", render(t, Options{Format: HTML}, programStudies()...))
	dom := browse(t, testenv.Write(t, dir, "probe.html", probe))
	var widths []layoutFacts
	found := regexp.MustCompile(`(?s)<pre id="out">(.*?)</pre>`).FindSubmatch(dom)
	if found == nil || json.Unmarshal([]byte(html.UnescapeString(string(found[1]))), &widths) != nil || len(widths) != 2 {
		t.Fatalf("the probe did not run:\n%s", dom)
	}
	for i, got := range widths {
		want := layoutFacts{
			ChartsAcross: []int{3, 1}[i], Charts: []int{3, 3, 1, 3, 3}, WinnerIsLowerRight: true, Steps: 4, Spills: 1,
			Refused: []string{"cmp", "out", "ign"}, Best: "1.60", Paste: "__launch_bounds__(256, 1)\n// It allows blocks of up to 256 threads.", LastName: fit.Names([]string{clean(markup)}, 72)[0],
			SmallestText: max(got.SmallestText, 9),
		}
		if fmt.Sprint(got) != fmt.Sprint(want) {
			t.Errorf("%s:\n got %+v\nwant %+v", []string{"desktop", "phone"}[i], got, want)
		}
	}
}

func TestAPageSetsCommandsAsCode(t *testing.T) {
	studies := manyStudies(1)
	studies[0].Warnings = []string{"Write `f<b>(x)` there.", "It lacks `main'."}
	page := render(t, Options{Format: HTML}, studies...)
	for _, want := range []string{"<code>tune apply</code> shows", "<code>f&lt;b&gt;(x)</code>", "It lacks `main&#39;."} {
		if !strings.Contains(page, want) {
			t.Errorf("the page lacks %s", want)
		}
	}
}

func TestTicksAreRoundAndInOrder(t *testing.T) {
	for _, test := range []struct {
		low, high float64
		want      []string
	}{
		{0.3125, 0.5, []string{"0.3", "0.35", "0.4", "0.45", "0.5"}},
		{4.75, 139, []string{"5", "10", "20", "50", "100"}},
		{2, 2, []string{"1.98", "1.99", "2", "2.01", "2.02"}},
	} {
		var got []string
		for _, tick := range newAxis(test.low, test.high, 0, 100, true).ticks(1, 0) {
			got = append(got, tick.Label)
		}
		if !slices.Equal(got, test.want) {
			t.Errorf("%g to %g has ticks %v, want %v", test.low, test.high, got, test.want)
		}
	}
}

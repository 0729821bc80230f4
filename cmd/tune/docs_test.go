package main

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/shlex"

	"lbtune/internal/testenv"
)

func manual(t *testing.T) []string {
	pages, _ := filepath.Glob(filepath.Join(testenv.Root(t), "docs", "*.md"))
	return append(pages, filepath.Join(testenv.Root(t), "README.md"))
}

// commandLine is a line that starts with a command, up to any comment, pipe or column of explanation.
var commandLine = regexp.MustCompile(`(?m)^(?: +|\$ )?tune ([a-z]+(?: [^ #>|\\\n][^ \n]*)*)`)

func TestDocumentedCommandLinesParse(t *testing.T) {
	texts := map[string]string{"tune --help": rootCommand().Example}
	for _, cmd := range rootCommand().Commands() {
		texts[cmd.CommandPath()+" --help"] = cmd.Example
	}
	for _, page := range manual(t) {
		texts[page] = testenv.Read(t, page)
	}
	lines := 0
	for where, text := range texts {
		for _, match := range commandLine.FindAllStringSubmatch(text, -1) {
			lines++
			args, err := shlex.Split(match[1])
			if err != nil {
				t.Fatalf("%s: %s: %v", where, match[0], err)
			}
			cmd, rest, err := rootCommand().Find(args)
			if err == nil {
				err = cmd.ParseFlags(rest)
			}
			if err != nil {
				t.Errorf("%s: %s: %v", where, match[0], err)
			}
		}
	}
	if lines < 50 {
		t.Errorf("only %d command lines were found", lines)
	}
}

var (
	relativeLink = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	heading      = regexp.MustCompile(`(?m)^#+ (.*)`)
	notInAnchor  = regexp.MustCompile(`[^\w -]`)
)

func TestTheManualsLinksLeadSomewhere(t *testing.T) {
	for _, page := range append(manual(t), filepath.Join(testenv.Root(t), "CHANGELOG.md")) {
		for _, link := range relativeLink.FindAllStringSubmatch(testenv.Read(t, page), -1) {
			target := page
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			isAnchor := func(title []string) bool {
				return strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-") == link[2]
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if link[2] != "" && !slices.ContainsFunc(heading.FindAllStringSubmatch(testenv.Read(t, target), -1), isAnchor) {
				t.Errorf("%s: %s has no heading %s", page, target, link[2])
			}
		}
	}
}

func TestTheManualStaysShort(t *testing.T) {
	words := 0
	for _, page := range manual(t) {
		words += len(strings.Fields(testenv.Read(t, page)))
	}
	if words > 18000 {
		t.Errorf("the manual has %d words, and may have 18,000", words)
	}
}

var (
	quotedMessage = regexp.MustCompile("(?m)^``?(.*?)`?`:$")
	goString      = regexp.MustCompile(`"(?:[^"\\\n]|\\.)*"`)
)

// The parts of a quoted message, between its dots, must be in one string of the code, in their order.
func TestTroubleshootingQuotesRealMessages(t *testing.T) {
	var code []string
	err := filepath.WalkDir(testenv.Root(t), func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go") {
			code = append(code, goString.FindAllString(testenv.Read(t, path), -1)...)
		}
		return err
	})
	messages := quotedMessage.FindAllStringSubmatch(testenv.Read(t, filepath.Join(testenv.Root(t), "docs", "troubleshooting.md")), -1)
	if err != nil || len(messages) < 20 {
		t.Fatalf("found %d messages: %v", len(messages), err)
	}
	for _, message := range messages {
		if said := regexp.MustCompile(strings.ReplaceAll(regexp.QuoteMeta(message[1]), `\.\.\.`, ".+")); !slices.ContainsFunc(code, said.MatchString) {
			t.Errorf("no message of the code says: %s", message[1])
		}
	}
}

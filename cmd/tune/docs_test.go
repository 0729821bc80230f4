package main

import (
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
	for _, page := range manual(t) {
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

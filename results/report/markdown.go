package report

import (
	"bufio"
	"fmt"
	"regexp"
	"strings"
)

// markdown lays a report out as GitHub's Markdown.
type markdown struct {
	out     *bufio.Writer
	started bool
}

var (
	// inlineMarkup is what could start markup, a link, a mention or a table cell in the middle of a line.
	inlineMarkup = strings.NewReplacer(`\`, `\\`, "`", "\\`", "*", `\*`, "_", `\_`, "[", `\[`, "]", `\]`, "<", `\<`, ">", `\>`,
		"|", `\|`, "&", `\&`, "#", `\#`, "~", `\~`, "$", `\$`, "@", `\@`)
	// blockMarkup is the start of a list item or a rule.
	blockMarkup = regexp.MustCompile(`^(\d*)([-+=)]|\.( |$))`)
)

func escapeMarkdown(text string) string { return inlineMarkup.Replace(strings.TrimSpace(clean(text))) }

func (m *markdown) block(text string) {
	if m.started {
		fmt.Fprintln(m.out)
	}
	m.started = true
	fmt.Fprintln(m.out, text)
}

func (m *markdown) title(text string) { m.heading(text, neutral, "") }

func (m *markdown) caption(text string) { m.paragraphs(quiet, text+":") }

func (m *markdown) heading(text string, _ tone, _ string) { m.block("## " + escapeMarkdown(text)) }

func (m *markdown) paragraphs(t tone, texts ...string) {
	for _, text := range texts {
		text = blockMarkup.ReplaceAllString(escapeMarkdown(text), `$1\$2`)
		if t == caution {
			text = "> " + text
		}
		m.block(text)
	}
}

func (m *markdown) source(lines []string) {
	var indented []string // unlike a fence, indentation cannot be closed from inside
	for _, line := range lines {
		indented = append(indented, "    "+clean(line))
	}
	if len(lines) > 0 {
		m.block(strings.Join(indented, "\n"))
	}
}

func (m *markdown) table(g grid) {
	var rules []string
	for _, c := range g.Columns {
		rules = append(rules, map[bool]string{false: "---", true: "--:"}[c.Numeric])
	}
	lines := []string{markdownRow(titles(g)), markdownRow(rules)}
	for _, row := range g.Rows {
		lines = append(lines, markdownRow(row.Cells))
	}
	m.block(strings.Join(lines, "\n"))
}

func markdownRow(cells []string) string {
	line := "|"
	for _, cell := range cells {
		line += " " + escapeMarkdown(cell) + " |"
	}
	return line
}

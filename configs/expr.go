package configs

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// maxExpr bounds an expression's text, both as written and with its variables written out.
const maxExpr = 16 << 10

// expr is a compiled integer expression with C's operators and precedence. Go's parser would bind
// shifts and masks differently from the kernel's source.
type expr struct {
	eval func(params map[string]int64) (int64, error)
	// param is one of the tunable parameters that the value depends on, if there is any.
	param string
	// canonical is equal for expressions that differ only in spelling.
	canonical string
}

// scope holds the names that an expression may use.
type scope map[string]expr

func literal(v int64) expr {
	return expr{eval: func(map[string]int64) (int64, error) { return v, nil }, canonical: strconv.FormatInt(v, 10)}
}

func (p Param) expr() expr {
	return expr{param: p.Name, canonical: p.Name, eval: func(params map[string]int64) (int64, error) {
		if v, ok := params[p.Name]; ok {
			return v, nil
		}
		return p.Default, nil
	}}
}

var (
	token      = regexp.MustCompile(`\d[\d_]*(?:\.\d*)?[eE][-+]\d+|[\w.]+|<<|>>|[<>=!]=|&&|\|\||\*\*|\S`)
	identifier = regexp.MustCompile(`^[A-Za-z_]\w*$`)
)

// parser reads by precedence climbing. After an error it sees no more tokens.
type parser struct {
	tokens []string
	names  scope
	err    error
}

func compileExpr(text string, names scope) (expr, error) {
	if len(text) > maxExpr {
		return literal(0), errors.New("the expression is too long")
	}
	p := parser{tokens: token.FindAllString(text, -1), names: names}
	e := p.conditional()
	if len(p.tokens) > 0 {
		p.unexpected("an operator")
	}
	if p.err != nil {
		return literal(0), p.err
	}
	return e, nil
}

func (p *parser) fail(err error) expr {
	p.tokens, p.err = nil, cmp.Or(p.err, err)
	return literal(0)
}

func (p *parser) peek() string {
	if len(p.tokens) == 0 {
		return ""
	}
	return p.tokens[0]
}

func (p *parser) accept(token string) bool {
	found := p.peek() == token
	if found {
		p.tokens = p.tokens[1:]
	}
	return found
}

func (p *parser) expect(token string) {
	if !p.accept(token) {
		p.unexpected(strconv.Quote(token))
	}
}

func (p *parser) unexpected(want string) expr {
	switch found := p.peek(); {
	case found == "" && want == `","`:
		return p.fail(errors.New(`a "," is missing; inside [ ] or { }, put quotes around an expression that has a comma`))
	case found == "":
		return p.fail(fmt.Errorf("%s is missing at the end", want))
	case found == "**" || found == "^":
		return p.fail(fmt.Errorf("there is no %s; for a power of two write 1 << n", found))
	default:
		return p.fail(fmt.Errorf("found %q where %s belongs", found, want))
	}
}

func (p *parser) conditional() expr {
	test := p.binary(0)
	if !p.accept("?") {
		return test
	}
	yes := p.conditional()
	p.expect(":")
	return p.choose(test, yes, p.conditional())
}

// precedence lists the binary operators from loosest to tightest.
var precedence = [][]string{{"||"}, {"&&"}, {"|"}, {"&"}, {"==", "!="}, {"<", "<=", ">", ">="}, {"<<", ">>"}, {"+", "-"}, {"*", "/", "%"}}

func (p *parser) binary(level int) expr {
	if level == len(precedence) {
		return p.unary()
	}
	left := p.binary(level + 1)
	for n := 0; slices.Contains(precedence[level], p.peek()); n++ {
		op := p.peek()
		if n > 0 && slices.Contains(precedence[level], "<") {
			return p.fail(errors.New("comparisons do not chain; write a < b && b < c"))
		}
		p.accept(op)
		right := p.binary(level + 1)
		switch op {
		case "&&":
			left = p.choose(left, p.apply("!=", right, literal(0)), literal(0))
		case "||":
			left = p.choose(left, literal(1), p.apply("!=", right, literal(0)))
		default:
			left = p.apply(op, left, right)
		}
	}
	return left
}

func (p *parser) unary() expr {
	word := p.peek()
	switch {
	case p.accept("+"):
		return p.unary()
	case p.accept("-"):
		return p.apply("-", literal(0), p.unary())
	case p.accept("!"):
		return p.apply("==", literal(0), p.unary())
	case p.accept("("):
		e := p.conditional()
		p.expect(")")
		return e
	case identifier.MatchString(word):
		p.accept(word)
		return p.name(word)
	case word != "" && strings.ContainsRune("0123456789.", rune(word[0])):
		p.accept(word)
		v, err := parseInteger(word)
		if err != nil {
			return p.fail(err)
		}
		return literal(v)
	}
	return p.unexpected("a number or a name")
}

func (p *parser) name(word string) expr {
	if p.accept("(") {
		if operators[word] == nil {
			return p.fail(fmt.Errorf("there is no function %s; there are min, max and ceil_div", word))
		}
		a := p.conditional()
		p.expect(",")
		b := p.conditional()
		p.expect(")")
		return p.apply(word, a, b)
	}
	if e, ok := p.names[word]; ok {
		return e
	}
	if strings.EqualFold(word, "true") || strings.EqualFold(word, "false") {
		return literal(truth(strings.EqualFold(word, "true")))
	}
	if near := nearest(word, slices.Sorted(maps.Keys(p.names))); near != "" {
		return p.fail(fmt.Errorf("%s is not defined; did you mean %s?", word, near))
	}
	return p.fail(fmt.Errorf("%s is not defined; give it a value under vars, before its use", word))
}

// parseInteger reads 4096, 0x1000, 4_096, 4096u and whole numbers written as 1e6 or 4096.0.
func parseInteger(word string) (int64, error) {
	if len(word) > 1 && word[0] == '0' && word[1] >= '0' && word[1] <= '9' {
		return 0, fmt.Errorf("%s could be octal or decimal; leave out the leading zero", word)
	}
	v, err := strconv.ParseInt(strings.TrimRight(word, "uUlL"), 0, 64)
	if err == nil {
		return v, nil
	}
	if errors.Is(err, strconv.ErrRange) {
		return 0, errOverflow
	}
	// 4.096 and 1.000 may be thousands with a separator, so three decimals never make a whole number.
	if x, err := strconv.ParseFloat(word, 64); err == nil && x == math.Trunc(x) && x <= 1<<53 && !strings.HasSuffix(word, ".000") {
		return int64(x), nil
	}
	return 0, fmt.Errorf("%s is not a whole number; write plain digits", word)
}

func (p *parser) choose(test, yes, no expr) expr {
	return p.combine("?", []expr{test, yes, no}, func(params map[string]int64) (int64, error) {
		switch v, err := test.eval(params); {
		case err != nil:
			return 0, err
		case v != 0:
			return yes.eval(params)
		}
		return no.eval(params)
	})
}

func (p *parser) apply(op string, left, right expr) expr {
	operator := operators[op]
	return p.combine(op, []expr{left, right}, func(params map[string]int64) (int64, error) {
		a, err := left.eval(params)
		if err != nil {
			return 0, err
		}
		b, err := right.eval(params)
		if err != nil {
			return 0, err
		}
		return operator(a, b)
	})
}

// combine makes an expression of its operands, and works it out at once if it can.
func (p *parser) combine(op string, operands []expr, eval func(map[string]int64) (int64, error)) expr {
	e := expr{eval: eval, canonical: "(" + op}
	for _, operand := range operands {
		e.param = cmp.Or(e.param, operand.param)
		e.canonical += " " + operand.canonical
	}
	e.canonical += ")"
	if len(e.canonical) > maxExpr {
		return p.fail(errors.New("the expression is too long once its variables are written out"))
	}
	if e.param == "" {
		if v, err := eval(nil); err == nil {
			return literal(v)
		}
	}
	return e
}

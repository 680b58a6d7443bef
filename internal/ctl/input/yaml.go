package input

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
)

// valueCost is what a value counts for besides its text, against the growth that aliases may cause.
const valueCost = 8

// plainNumber matches the numbers that read back as they were written. Any other unquoted scalar,
// such as 010, 1.10, 1e3 or 0x1F, stays text: YAML parsers disagree on what those mean.
var plainNumber = regexp.MustCompile(`^(0|-?[1-9]\d{0,14}|-?(0|[1-9]\d{0,6})\.\d{0,6}[1-9])$`)

func (f File) parseYAML() (value, error) {
	documents, err := yamlDocuments(f.Text)
	switch {
	case err != nil:
		return value{}, f.yamlError(err)
	case len(documents) == 0:
		return value{}, fmt.Errorf("%s: it holds no values", f.Name)
	case len(documents) > 1:
		return value{}, f.errorAt(documents[1].Line, "a second YAML document starts here; the file must hold one")
	}
	parser := yamlParser{File: f, budget: 4 * maxText}
	return parser.value(documents[0], 0)
}

// yamlDocuments leaves out the empty ones.
func yamlDocuments(text string) (documents []*yaml.Node, err error) {
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var root yaml.Node
		if err := decoder.Decode(&root); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, err
		}
		if node := root.Content[0]; node.ShortTag() != "!!null" {
			documents = append(documents, node)
		}
	}
}

var yamlErrorPrefix = regexp.MustCompile(`^yaml: (line \d+: )?`)

// yamlError finds the line by halving: the library names the start of the enclosing block, or no
// line at all, whereas the text up to the faulty line is the shortest that fails in the same way.
func (f File) yamlError(err error) error {
	lines := strings.SplitAfter(strings.TrimRight(f.Text, "\n"), "\n")
	low, high := 1, len(lines)
	for low < high {
		middle := (low + high) / 2
		if _, again := yamlDocuments(strings.Join(lines[:middle], "")); again != nil && again.Error() == err.Error() {
			high = middle
		} else {
			low = middle + 1
		}
	}
	// A no-break space joins a line to the next, where the error then shows.
	for line := max(low-1, 1); line <= low; line++ {
		if strings.Contains(lines[line-1], "\u00a0") {
			return f.errorAt(line, "not valid YAML: it holds a no-break space (U+00A0); retype it with plain spaces")
		}
	}
	cause := yamlErrorPrefix.ReplaceAllString(err.Error(), "")
	switch line := strings.TrimLeft(lines[low-1], " "); {
	case strings.HasPrefix(line, "\t"):
		cause += "; indent with spaces, not tabs"
	case strings.HasPrefix(line, fence):
		cause += fenceHint
	}
	return f.errorAt(low, "not valid YAML: %s", cause)
}

type yamlParser struct {
	File
	budget int
}

func (p *yamlParser) value(node *yaml.Node, depth int) (value, error) {
	v := value{line: node.Line, text: node.Value}
	if p.budget -= valueCost + len(node.Value); p.budget < 0 {
		return v, p.errorAt(node.Line, "it holds too many values, once its aliases are expanded")
	}
	if depth > maxDepth {
		return v, p.errorAt(node.Line, "%v", errTooDeep)
	}
	tag := node.ShortTag()
	switch {
	case node.Kind == yaml.AliasNode:
		return p.value(node.Alias, depth+1)
	case node.Style&yaml.TaggedStyle != 0 && tag != "!!str":
		return v, p.errorAt(node.Line, "YAML reads %s as a tag; quote the value, or remove the tag", node.Tag)
	case node.Kind == yaml.MappingNode:
		return p.mapping(node, depth)
	case node.Kind == yaml.SequenceNode:
		v.kind = kindList
		for _, child := range node.Content {
			item, err := p.value(child, depth+1)
			if err != nil {
				return v, err
			}
			v.items = append(v.items, item)
		}
	case tag == "!!null":
		v.kind = kindNull
	case tag == "!!bool", tag != "!!str" && plainNumber.MatchString(node.Value):
		v.kind = kindLiteral
	}
	return v, nil
}

func (p *yamlParser) mapping(node *yaml.Node, depth int) (value, error) {
	v, lines := value{kind: kindMap, line: node.Line}, map[string]int{}
	var inherited []value
	for i := 0; i < len(node.Content); i += 2 {
		key := node.Content[i]
		if err := p.checkKey(key, lines); err != nil {
			return v, err
		}
		p.budget -= len(key.Value)
		item, err := p.value(node.Content[i+1], depth+1)
		if err != nil {
			return v, err
		}
		item.key, item.line, lines[key.Value] = key.Value, key.Line, key.Line
		switch {
		case key.ShortTag() != "!!merge":
			v.items = append(v.items, item)
		case item.kind == kindList:
			inherited = item.items
		default:
			inherited = []value{item}
		}
	}
	for _, source := range inherited {
		if source.kind != kindMap {
			return v, p.errorAt(source.line, "<< takes a map or a list of maps")
		}
		for _, item := range source.items {
			if _, set := lines[item.key]; !set {
				v.items, lines[item.key] = append(v.items, item), item.line
			}
		}
	}
	return v, nil
}

func (p *yamlParser) checkKey(key *yaml.Node, lines map[string]int) error {
	if key.Kind != yaml.ScalarNode {
		return p.errorAt(key.Line, "a key must be text; if the file is a template, render it first")
	}
	if first, seen := lines[key.Value]; seen {
		return p.errorAt(key.Line, "key %q is given twice; it is also on line %d", key.Value, first)
	}
	// YAML takes the no-break spaces and curly quotes of pasted text for letters.
	for _, r := range key.Value {
		if r > unicode.MaxASCII && !unicode.IsLetter(r) {
			return p.errorAt(key.Line, "key %q holds the character %U; retype it with plain spaces and quotes", key.Value, r)
		}
	}
	return nil
}

package input

import (
	"bytes"
	"maps"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v4"

	"github.com/rackd/rackd/client"
	"github.com/rackd/rackd/internal/formats"
)

// FormatRack writes the file that ReadRacks reads back as exactly these values.
func FormatRack(catalogue []client.ParamInfo, rack string, values client.Values) ([]byte, error) {
	g := newGatherer(catalogue)
	params := &yaml.Node{Kind: yaml.MappingNode}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		node := textNode(values[name])
		switch g.catalogue[name].Type {
		case "integer", "boolean":
			node.Tag = ""
		case "json":
			if document, ok := documentNode(values[name]); ok {
				node = document
			}
		}
		params.Content = append(params.Content, textNode(name), node)
	}
	return dump(&yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{textNode(rackKey), textNode(rack), textNode(paramsKey), params}})
}

func dump(node *yaml.Node) ([]byte, error) {
	text, err := yaml.Dump(node, yaml.WithIndent(2), yaml.WithLineWidth(-1))
	// ReadFile takes this character for damage. textNode has put it between double quotes.
	return bytes.ReplaceAll(text, []byte(string(unicode.ReplacementChar)), []byte(`\uFFFD`)), err
}

// documentNode is false for a document that would not read back the same from YAML, as one with the number 1.50 would not.
func documentNode(text string) (*yaml.Node, bool) {
	document, invalid := formats.ParseJSON(text)
	if invalid != nil {
		return nil, false
	}
	node := nodeOf(document)
	written, err := dump(node)
	read, invalid := formats.ParseYAML(string(written))
	return node, err == nil && invalid == nil && len(read) == 1 && slices.Equal(appendJSON(nil, read[0]), appendJSON(nil, document))
}

func nodeOf(v formats.Value) *yaml.Node {
	node := &yaml.Node{Kind: yaml.SequenceNode}
	switch v.Kind {
	case formats.String:
		return textNode(v.Text)
	case formats.Literal, formats.Null:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: string(appendJSON(nil, v))}
	case formats.Map:
		node.Kind = yaml.MappingNode
	case formats.List:
	}
	for _, item := range v.Items {
		if v.Kind == formats.Map {
			node.Content = append(node.Content, textNode(item.Key))
		}
		node.Content = append(node.Content, nodeOf(item))
	}
	return node
}

// textNode has the library quote what would otherwise not read as text, and escape what cannot be seen.
func textNode(text string) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
	if strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) || r == unicode.ReplacementChar }) {
		node.Style = yaml.DoubleQuotedStyle
	}
	return node
}

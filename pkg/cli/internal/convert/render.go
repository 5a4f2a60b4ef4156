package convert

import (
	"bytes"
	"reflect"
	"strings"

	yamltree "go.yaml.in/yaml/v3"
	"sigs.k8s.io/yaml"

	"github.com/jobferry/jobferry/pkg/cli/internal/manifestfile"
)

// render prints a document: as it came if it is YAML and unchanged, and else with as much of its
// order and comments as can be kept.
func (c *converter) render(doc manifestfile.Document) ([]byte, error) {
	if doc.Tree != nil && !c.changed {
		if strings.HasSuffix(doc.Source, "\n") {
			return []byte(doc.Source), nil
		}
		// A final newline would become part of a block scalar that ends the file.
		if ended, err := manifestfile.ParseYAML(doc.Source + "\n"); err == nil && reflect.DeepEqual(ended.Object, doc.Object) {
			return []byte(ended.Source), nil
		}
	}
	output, err := yaml.Marshal(doc.Object)
	if err != nil || doc.Tree == nil {
		return output, err
	}

	// A comment in an odd place can make the encoder print something else, so read it back.
	plain, err := manifestfile.ParseYAML(string(output))
	if err != nil {
		return nil, err
	}
	imitate(plain.Tree, doc.Tree)
	if styled, err := encode(plain.Tree); err == nil {
		if again, err := manifestfile.ParseYAML(string(styled)); err == nil && reflect.DeepEqual(again.Object, plain.Object) {
			output = styled
		}
	}
	c.warnOfLostComments(doc, output)
	return output, nil
}

func encode(tree *yamltree.Node) ([]byte, error) {
	var output bytes.Buffer
	encoder := yamltree.NewEncoder(&output)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent()
	if err := encoder.Encode(tree); err != nil {
		return nil, err
	}
	err := encoder.Close()
	return output.Bytes(), err
}

// imitate gives node the comments, the key order and the one-line collections of original.
func imitate(node, original *yamltree.Node) {
	node.HeadComment, node.LineComment, node.FootComment = original.HeadComment, original.LineComment, original.FootComment
	switch {
	case node.Kind != original.Kind || node.Kind == yamltree.ScalarNode:
		return
	case node.Kind == yamltree.MappingNode:
		imitateMapping(node, original)
	default:
		for i := range min(len(node.Content), len(original.Content)) {
			imitate(node.Content[i], original.Content[i])
		}
	}
	node.Style |= original.Style & yamltree.FlowStyle
}

func imitateMapping(node, original *yamltree.Node) {
	unplaced := map[string]int{}
	for i := 0; i < len(node.Content); i += 2 {
		unplaced[node.Content[i].Value] = i
	}
	var ordered []*yamltree.Node
	for j := 0; j < len(original.Content); j += 2 {
		key := original.Content[j].Value
		if _, kept := unplaced[key]; !kept && key == "cohort" {
			key = "cohortName"
		}
		if i, kept := unplaced[key]; kept {
			imitate(node.Content[i], original.Content[j])
			imitate(node.Content[i+1], original.Content[j+1])
			ordered = append(ordered, node.Content[i:i+2]...)
			delete(unplaced, key)
		}
	}
	for i := 0; i < len(node.Content); i += 2 {
		if _, added := unplaced[node.Content[i].Value]; added {
			ordered = append(ordered, node.Content[i:i+2]...)
		}
	}
	node.Content = ordered
}

func (c *converter) warnOfLostComments(doc manifestfile.Document, output []byte) {
	kept := map[string]bool{}
	if printed, err := manifestfile.ParseYAML(string(output)); err == nil {
		eachComment(printed.Tree, func(comment string) { kept[comment] = true })
	}
	eachComment(doc.Tree, func(comment string) {
		if !kept[comment] {
			c.warn("the document at line %d has no place left for the comment %q.", doc.Line, comment)
		}
	})
}

func eachComment(node *yamltree.Node, visit func(string)) {
	for line := range strings.Lines(node.HeadComment + "\n" + node.LineComment + "\n" + node.FootComment) {
		if comment := strings.TrimSpace(line); comment != "" {
			visit(comment)
		}
	}
	for _, child := range node.Content {
		eachComment(child, visit)
	}
}

// Package manifestfile reads the YAML and JSON files that users give to the plugin.
package manifestfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	yamltree "go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	strictjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	"github.com/jobferry/jobferry/internal/tree"
)

// MaxBytes is the size of the largest file, in bytes.
const MaxBytes = 16 << 20

const byteOrderMark = "\ufeff"

// Document is one document of a stream.
type Document struct {
	// Line is where it starts.
	Line int
	// Object is nil if it holds only comments.
	Object map[string]any
	// Source and Tree are empty if it was JSON.
	Source string
	Tree   *yamltree.Node
}

// Read returns a file's documents.
func Read(input io.Reader) ([]Document, error) {
	text, err := readText(input)
	if err != nil {
		return nil, err
	}
	return parse(text)
}

// Objects returns a file's objects, with the items of each List in its place.
func Objects(input io.Reader) ([]*unstructured.Unstructured, error) {
	documents, err := Read(input)
	var objects []*unstructured.Unstructured
	for _, doc := range documents {
		if doc.Object["kind"] == "List" {
			for _, item := range tree.Objects(doc.Object, "items") {
				objects = append(objects, &unstructured.Unstructured{Object: item})
			}
		} else if doc.Object != nil {
			objects = append(objects, &unstructured.Unstructured{Object: doc.Object})
		}
	}
	return objects, err
}

// readText returns UTF-8 with Unix line ends. PowerShell writes UTF-16 with a byte order mark.
func readText(input io.Reader) (string, error) {
	data, err := io.ReadAll(io.LimitReader(input, MaxBytes+1))
	if err != nil {
		return "", err
	}
	if len(data) > MaxBytes {
		return "", fmt.Errorf("it is larger than %d MiB: split it into several files", MaxBytes>>20)
	}
	if data, _, err = transform.Bytes(unicode.BOMOverride(encoding.Nop.NewDecoder()), data); err != nil {
		return "", err
	}
	if !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0 {
		return "", errors.New("it is not UTF-8 text: save it as UTF-8")
	}
	// Files that were concatenated have a mark at the start of a line.
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data))
	return strings.ReplaceAll(text, "\n"+byteOrderMark, "\n"), nil
}

// parse splits the text as kubectl does, at lines that start with "---".
func parse(text string) ([]Document, error) {
	var documents []Document
	var source strings.Builder
	start, number := 1, 0
	flush := func() error {
		found, err := parseSection(source.String(), start)
		documents = append(documents, found...)
		source.Reset()
		return err
	}
	for line := range strings.Lines(text) {
		number++
		if rest, found := strings.CutPrefix(line, "---"); found {
			comment := strings.TrimSpace(rest)
			if comment != "" && comment[0] != '#' {
				return nil, fmt.Errorf("line %d: only a comment may follow the separator ---", number)
			}
			if err := flush(); err != nil {
				return nil, err
			}
			if start = number + 1; comment != "" {
				start = number
				source.WriteString(comment + "\n")
			}
			continue
		}
		source.WriteString(line)
	}
	err := flush()
	return documents, err
}

func parseSection(source string, line int) ([]Document, error) {
	if strings.TrimSpace(source) == "" {
		return nil, nil
	}
	// What looks like JSON may be YAML's flow style, so YAML has the last word.
	documents, jsonErr := parseJSON(source, line)
	if jsonErr == nil {
		return documents, nil
	}
	doc, err := ParseYAML(source)
	if err == nil {
		doc.Line = line
		return []Document{doc}, nil
	}
	if strings.HasPrefix(strings.TrimSpace(source), "{") {
		return nil, jsonErr
	}
	// With the lines before it in place, the parser counts as the user's editor does.
	if _, located := ParseYAML(strings.Repeat("\n", line-1) + source); located != nil {
		err = located
	}
	return nil, fmt.Errorf("the document at line %d: %w", line, err)
}

// parseJSON takes objects that follow one another, as jq prints them.
func parseJSON(source string, line int) ([]Document, error) {
	var documents []Document
	decoder := json.NewDecoder(strings.NewReader(source))
	for {
		var raw json.RawMessage
		start := decoder.InputOffset()
		err := decoder.Decode(&raw)
		if errors.Is(err, io.EOF) {
			return documents, nil
		}
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			line += strings.Count(source[start:max(start, min(syntax.Offset, int64(len(source))))], "\n")
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: invalid JSON: %w", line, err)
		}
		line += strings.Count(source[start:decoder.InputOffset()-int64(len(raw))], "\n")
		object, err := decodeObject(raw)
		if err != nil {
			return nil, fmt.Errorf("the document at line %d: %w", line, err)
		}
		if object != nil {
			documents = append(documents, Document{Line: line, Object: object})
		}
		line += bytes.Count(raw, []byte("\n"))
	}
}

// ParseYAML takes one document. It reads the source twice: kubectl's parser gives the values, and the other one gives the
// comments and finds what the first would pass over.
func ParseYAML(source string) (Document, error) {
	doc := Document{Source: source, Tree: &yamltree.Node{}}
	decoder := yamltree.NewDecoder(strings.NewReader(source))
	if err := decoder.Decode(doc.Tree); err != nil && !errors.Is(err, io.EOF) {
		return doc, err
	}
	if err := decoder.Decode(&yamltree.Node{}); !errors.Is(err, io.EOF) {
		return doc, errors.New("text follows its end: put --- between documents")
	}
	if err := refuseRepeatedKeys(doc.Tree); err != nil {
		return doc, err
	}
	data, err := yaml.YAMLToJSON([]byte(source))
	if err == nil {
		doc.Object, err = decodeObject(data)
	}
	return doc, err
}

// refuseRepeatedKeys differs from strict decoding in that it lets a key override a merged one.
func refuseRepeatedKeys(node *yamltree.Node) error {
	seen := map[string]bool{}
	for i, child := range node.Content {
		if node.Kind == yamltree.MappingNode && i%2 == 0 {
			if seen[child.Value] {
				return fmt.Errorf("line %d repeats the key %q: remove one, or put --- between documents", child.Line, child.Value)
			}
			seen[child.Value] = true
		}
		if err := refuseRepeatedKeys(child); err != nil {
			return err
		}
	}
	return nil
}

// decodeObject returns nil for null.
func decodeObject(data []byte) (map[string]any, error) {
	if data[0] != '{' && data[0] != 'n' {
		return nil, errors.New("it is not a Kubernetes object: give objects separated by ---, or a List")
	}
	var object map[string]any
	repeated, err := strictjson.UnmarshalStrict(data, &object, strictjson.DisallowDuplicateFields)
	if err == nil && len(repeated) > 0 {
		err = repeated[0]
	}
	return object, err
}

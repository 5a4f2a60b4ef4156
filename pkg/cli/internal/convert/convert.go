// Package convert rewrites Kueue's v1beta1 queue manifests as v1beta2.
//
// Kueue's own conversion decides what changes. The rest stays as its author wrote it.
package convert

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/jobferry/jobferry/pkg/cli/internal/manifestfile"
)

// Result is a converted file.
type Result struct {
	// Documents are YAML. Each ends with a newline, and none holds a document separator.
	Documents [][]byte
	// Warnings name what was left out or left unconverted.
	Warnings []string
}

// Manifests converts a stream of YAML or JSON documents.
func Manifests(input io.Reader) (Result, error) {
	documents, err := manifestfile.Read(input)
	if err != nil {
		return Result{}, err
	}
	var result Result
	objects := 0
	for _, doc := range documents {
		var c converter
		if doc.Object != nil {
			objects++
			err = c.object(doc.Object)
		}
		var output []byte
		if err == nil {
			output, err = c.render(doc)
		}
		if err != nil {
			return Result{}, fmt.Errorf("the document at line %d: %w", doc.Line, err)
		}
		result.Documents = append(result.Documents, output)
		result.Warnings = append(result.Warnings, c.warnings...)
	}
	if objects == 0 {
		return Result{}, errors.New("it holds no Kubernetes object")
	}
	return result, nil
}

// converter converts one document.
type converter struct {
	changed  bool
	warnings []string
}

func (c *converter) warn(format string, args ...any) {
	c.warnings = append(c.warnings, fmt.Sprintf(format, args...))
}

// object converts an object, or a list's items, in place.
func (c *converter) object(content map[string]any) error {
	u := &unstructured.Unstructured{Object: content}
	if u.GetAPIVersion() == "" || u.GetKind() == "" {
		return errors.New("it is not a Kubernetes object: it needs apiVersion and kind")
	}
	if _, hasItems := content["items"]; hasItems && strings.HasSuffix(u.GetKind(), "List") {
		return c.list(u)
	}
	_, served := kinds[u.GetKind()]
	if !served && !strings.HasPrefix(u.GetAPIVersion(), group+"/") {
		return nil
	}
	name := fmt.Sprintf("%s %q", u.GetKind(), u.GetName())
	switch {
	case !served:
		c.warn("%s is unchanged: only ClusterQueue, Cohort, LocalQueue, ResourceFlavor, Topology and WorkloadPriorityClass are converted.", name)
	case u.GetAPIVersion() == newVersion:
	case u.GetAPIVersion() != oldVersion:
		c.warn("%s is unchanged: it is %q, and only %s is converted.", name, u.GetAPIVersion(), oldVersion)
	default:
		if removed := removeServerState(u); len(removed) > 0 {
			c.warn("%s: left out what belongs to the server that it came from: %s.", name, strings.Join(removed, ", "))
		}
		if err := upgrade(u); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		c.changed = true
	}
	return nil
}

func (c *converter) list(list *unstructured.Unstructured) error {
	items, ok := list.Object["items"].([]any)
	if !ok && list.Object["items"] != nil {
		return fmt.Errorf("the items of this %s are not a list", list.GetKind())
	}
	itemKind := strings.TrimSuffix(list.GetKind(), "List")
	for i, item := range items {
		content, ok := item.(map[string]any)
		if !ok {
			return fmt.Errorf("items[%d] is not a Kubernetes object", i)
		}
		// The items of a typed list may leave their type to it.
		if itemKind != "" && content["apiVersion"] == nil && content["kind"] == nil {
			content["apiVersion"], content["kind"] = list.GetAPIVersion(), itemKind
		}
		if err := c.object(content); err != nil {
			return fmt.Errorf("items[%d]: %w", i, err)
		}
	}
	if _, served := kinds[itemKind]; served && list.GetAPIVersion() == oldVersion {
		list.SetAPIVersion(newVersion)
		c.changed = true
	}
	return nil
}

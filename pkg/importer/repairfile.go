package importer

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/jobferry/jobferry/internal/tree"
	"github.com/jobferry/jobferry/pkg/schema"
)

// MaxFileSize is the size in bytes of the largest file that RepairFile reads.
const MaxFileSize = 64 << 20

// RepairFile repairs every schema in a stream of YAML or JSON documents: in CRDs,
// APIResourceSchemas, this project's own kinds, Lists of those, and bare. Other documents pass
// through. It writes nothing unless all goes well.
func RepairFile(in io.Reader, out Output) error {
	documents, err := readDocuments(in)
	if err != nil {
		return err
	}
	r := &fileRepair{out: out}
	for i, document := range documents {
		if err := r.document(document); err != nil {
			return fmt.Errorf("document %d: %w", i+1, err)
		}
	}
	if r.schemas == 0 {
		return errors.New("found no schema: give a CustomResourceDefinition, an APIResourceSchema, or a bare schema with type or properties")
	}
	var repaired bytes.Buffer
	for i, document := range documents {
		if err := writeManifest(&repaired, document); err != nil {
			return fmt.Errorf("document %d: %w", i+1, err)
		}
	}
	_, err = repaired.WriteTo(out.Manifests)
	return err
}

func readDocuments(in io.Reader) ([]map[string]any, error) {
	// Windows tools write a byte order mark, and PowerShell writes UTF-16.
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(in, unicode.BOMOverride(transform.Nop)), MaxFileSize+1))
	if err != nil {
		return nil, err
	}
	if len(data) > MaxFileSize {
		return nil, fmt.Errorf("the file is larger than %d MiB: split it", MaxFileSize>>20)
	}
	var documents []map[string]any
	for decoder := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(data), 4096); ; {
		var raw runtime.RawExtension
		if err := decoder.Decode(&raw); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, fmt.Errorf("document %d: %w", len(documents)+1, err)
		}
		if len(raw.Raw) == 0 {
			continue
		}
		var document map[string]any
		if err := json.Unmarshal(raw.Raw, &document); err != nil {
			return nil, fmt.Errorf("document %d is not an object: %w", len(documents)+1, err)
		}
		documents = append(documents, document)
	}
}

// A fileRepair edits documents as JSON, which keeps the fields that this binary does not know.
type fileRepair struct {
	out     Output
	schemas int
}

func (r *fileRepair) document(document map[string]any) error {
	object := &unstructured.Unstructured{Object: document}
	subject := strings.TrimSpace(object.GetKind() + " " + object.GetName())
	spec := tree.Object(document, "spec")
	switch object.GetKind() {
	case "CustomResourceDefinition":
		if object.GetAPIVersion() == "apiextensions.k8s.io/v1beta1" {
			return fmt.Errorf("%s is of apiextensions.k8s.io/v1beta1, which no server takes: rewrite it as v1 first", subject)
		}
		r.approve(subject, object)
		return r.versions(subject, spec, "schema", "openAPIV3Schema")
	case "APIResourceSchema":
		r.approve(subject, object)
		if len(tree.Objects(spec, "versions")) > 1 && spec["conversion"] == nil {
			spec["conversion"] = map[string]any{"strategy": "None"}
			r.out.Note(subject + ": set the conversion strategy None, as kcp needs one for several versions")
		}
		return r.versions(subject, spec, "schema")
	case "APIResourceImport", "NegotiatedAPIResource":
		return r.schemaAt(subject, spec, "openAPIV3Schema")
	case "":
		if document["openAPIV3Schema"] != nil {
			return r.schemaAt("schema", document, "openAPIV3Schema")
		} else if document["type"] != nil || document["properties"] != nil {
			return r.schemaAt("schema", document)
		}
	}
	for _, item := range tree.Objects(document, "items") {
		if err := r.document(item); err != nil {
			return err
		}
	}
	return nil
}

func (r *fileRepair) approve(subject string, object *unstructured.Unstructured) {
	group, _, _ := unstructured.NestedString(object.Object, "spec", "group")
	for key, value := range schema.Approval(group) {
		_, present, _ := unstructured.NestedFieldNoCopy(object.Object, "metadata", "annotations", key)
		if metadata, _ := object.Object["metadata"].(map[string]any); metadata != nil && metadata["annotations"] == nil {
			delete(metadata, "annotations")
		}
		if !present && unstructured.SetNestedField(object.Object, value, "metadata", "annotations", key) == nil {
			r.out.Note(fmt.Sprintf("%s: added the annotation %s, which the group %s needs", subject, key, group))
		}
	}
}

func (r *fileRepair) versions(subject string, spec map[string]any, path ...string) error {
	versions := tree.Objects(spec, "versions")
	if len(versions) == 0 {
		return fmt.Errorf("%s has no spec.versions", subject)
	}
	for _, version := range versions {
		name, _ := version["name"].(string)
		if err := r.schemaAt(subject+" "+cmp.Or(name, "(unnamed version)"), version, path...); err != nil {
			return err
		}
	}
	return nil
}

// schemaAt repairs, in place, the schema at a path in parent.
func (r *fileRepair) schemaAt(subject string, parent map[string]any, path ...string) error {
	content := tree.Object(parent, path...)
	if content == nil {
		return fmt.Errorf("%s has no %s", subject, strings.Join(path, "."))
	}
	data, err := json.Marshal(content)
	if err != nil {
		return err
	}
	props, err := schema.Parse(data)
	if err != nil {
		return fmt.Errorf("%s: %w", subject, err)
	}
	r.out.noteRepairs(subject, schema.UnknownKeywords(content))
	props, repairs, err := schema.Repair(props)
	if err != nil {
		return fmt.Errorf("%s: %w", subject, err)
	}
	r.schemas++
	r.out.noteRepairs(subject, repairs)
	if data, err = json.Marshal(r.out.portable(subject, props)); err != nil {
		return err
	}
	clear(content)
	return json.Unmarshal(data, &content)
}

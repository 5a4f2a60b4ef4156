package schema

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel/model"
	"k8s.io/apimachinery/pkg/util/version"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/apiserver/pkg/cel/environment"

	apiresourcev1alpha1 "github.com/jobferry/jobferry/apis/apiresource/v1alpha1"
)

// RefusedRules finds the CEL rules of s that a server's refusal of s names. Which rules compile,
// and at what cost, depends on the server's version, so nothing else can tell.
func RefusedRules(s *apiextensionsv1.JSONSchemaProps, refusal string) []apiresourcev1alpha1.DroppedRule {
	var refused []apiresourcev1alpha1.DroppedRule
	editRules(s.DeepCopy(), rootPath, "openAPIV3Schema", func(s *props, path fieldPath, location string) {
		for i, rule := range s.XValidations {
			if _, rest, found := strings.Cut(refusal, fmt.Sprintf("%s.x-kubernetes-validations[%d]", location, i)); found {
				refused = append(refused, apiresourcev1alpha1.DroppedRule{Path: path.String(), Rule: rule.Rule, Message: complaint(rest)})
			}
		}
	})
	return refused
}

// UnportableRules finds the CEL rules of s that kcp v0.26, the oldest supported, cannot compile. It
// is for when there is no server to ask.
func UnportableRules(s *apiextensionsv1.JSONSchemaProps) []apiresourcev1alpha1.DroppedRule {
	oldest := environment.MustBaseEnvSet(version.MajorMinor(1, 30))
	var found []apiresourcev1alpha1.DroppedRule
	editRules(s.DeepCopy(), rootPath, "", func(s *props, path fieldPath, _ string) {
		if len(s.XValidations) == 0 {
			return
		}
		// Any other fault is the server's to report.
		structural, _, err := compile(s)
		if err != nil {
			return
		}
		self := model.SchemaDeclType(structural, path == rootPath || s.XEmbeddedResource)
		results, _ := cel.Compile(structural, self, celconfig.PerCallLimit, oldest, cel.NewExpressionsEnvLoader())
		for i, result := range results {
			if failure := cmp.Or(result.Error, result.MessageExpressionError); failure != nil {
				message, _, _ := strings.Cut(failure.Detail, "\n")
				found = append(found, apiresourcev1alpha1.DroppedRule{Path: path.String(), Rule: s.XValidations[i].Rule, Message: message})
			}
		}
	})
	return found
}

// complaint cuts what a server says about one field out of the text that follows the field's name.
func complaint(rest string) string {
	rest, _, _ = strings.Cut(rest, ", spec.")
	_, rest, _ = strings.Cut(rest, ": ")
	// The server repeats the rule as a Go or JSON value, and draws an arrow under the error.
	if _, after, found := strings.Cut(rest, "}: "); found {
		rest = after
	}
	rest, _, _ = strings.Cut(rest, "\n")
	return fmt.Sprintf("%.300s", rest)
}

// DropRules returns a copy of s without the given rules, and those of them that s had.
func DropRules(s *apiextensionsv1.JSONSchemaProps, rules []apiresourcev1alpha1.DroppedRule) (*apiextensionsv1.JSONSchemaProps, []apiresourcev1alpha1.DroppedRule) {
	s = s.DeepCopy()
	if len(rules) == 0 {
		return s, nil
	}
	var dropped []apiresourcev1alpha1.DroppedRule
	editRules(s, rootPath, "", func(s *props, path fieldPath, _ string) {
		s.XValidations = slices.DeleteFunc(s.XValidations, func(rule apiextensionsv1.ValidationRule) bool {
			i := slices.IndexFunc(rules, func(r apiresourcev1alpha1.DroppedRule) bool { return r.Path == path.String() && r.Rule == rule.Rule })
			if i >= 0 {
				dropped = append(dropped, rules[i])
			}
			return i >= 0
		})
	})
	return s, dropped
}

// editRules visits every node with its JSON path, and its location as a server's errors spell it.
func editRules(s *props, path fieldPath, location string, edit func(s *props, path fieldPath, location string)) {
	edit(s, path, location)
	for _, name := range sortedKeys(s.Properties) {
		child := s.Properties[name]
		editRules(&child, path.field(name), location+".properties["+name+"]", edit)
		s.Properties[name] = child
	}
	if items := itemsOf(s); items != nil {
		editRules(items, path.items(), location+".items", edit)
	}
	if values := valuesOf(s); values != nil {
		editRules(values, path.values(), location+".additionalProperties", edit)
	}
}

package kinds

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	workload "github.com/jobferry/jobferry/apis/workload/v1alpha1"
	"github.com/jobferry/jobferry/pkg/kinds/internal/expression"
	"github.com/jobferry/jobferry/pkg/kinds/internal/fieldpath"
)

// compiler collects all that is wrong with a description.
type compiler struct{ errs field.ErrorList }

func (c *compiler) invalid(at *field.Path, value, problem string) {
	c.errs = append(c.errs, field.Invalid(at, value, problem))
}

func (c *compiler) require(at *field.Path, value string) {
	if value == "" {
		c.errs = append(c.errs, field.Required(at, ""))
	}
}

func (c *compiler) check(at *field.Path, value string, rule func(string) []string) {
	if problems := rule(value); len(problems) > 0 {
		c.invalid(at, value, strings.Join(problems, "; "))
	}
}

// compileFormula returns nil for an empty source.
func compileFormula[T any](c *compiler, at *field.Path, scope expression.Scope, source string) *formula[T] {
	if source == "" {
		return nil
	}
	program, err := expression.Compile[T](scope, source)
	if err != nil {
		c.errs = append(c.errs, field.Invalid(at, field.OmitValueType{}, err.Error()))
	}
	return &formula[T]{program, at}
}

// path takes one that starts at one of a job's roots.
func (c *compiler) path(at *field.Path, text string, roots ...string) fieldpath.Path {
	path, err := fieldpath.Parse(text)
	switch {
	case text == "":
		c.require(at, text)
	case err != nil:
		c.invalid(at, text, err.Error())
	case len(roots) > 0 && !slices.Contains(roots, path[0]):
		c.invalid(at, text, "it must start with "+strings.Join(roots, " or "))
	}
	return path
}

// fieldPath takes a path to fields that can be set.
func (c *compiler) fieldPath(at *field.Path, text, root string) fieldpath.Path {
	path := c.path(at, text, root)
	if path != nil && (len(path) == 1 || !path.EndsInField()) {
		c.invalid(at, text, "it must end in the name of a field within "+root)
	}
	return path
}

func (c *compiler) singlePath(at *field.Path, text, root string) fieldpath.Path {
	path := c.fieldPath(at, text, root)
	if !path.IsSingle() {
		c.invalid(at, text, "it must lead to one field, so it cannot have [*]")
	}
	return path
}

func (c *compiler) rule(at *field.Path, path fieldpath.Path, when, text string) fieldRule {
	return fieldRule{path: path, when: compileFormula[bool](c, at.Child("when"), expression.Field, when), text: text}
}

func (c *compiler) compile(d *Declared) {
	at, spec := field.NewPath("spec"), &d.spec
	name := d.resource.GroupResource().String()
	if err := CheckName(name); err != nil {
		c.invalid(field.NewPath("metadata", "name"), name, err.Error())
	}
	c.check(at.Child("version"), spec.Version, validation.IsDNS1035Label)
	c.check(at.Child("kind"), strings.ToLower(spec.Kind), validation.IsDNS1035Label)

	if len(spec.PodSets) == 0 {
		c.errs = append(c.errs, field.Required(at.Child("podSets"), "give the path of each pod template"))
	}
	for i, rule := range spec.PodSets {
		d.podSets = append(d.podSets, c.podSet(at.Child("podSets").Index(i), rule))
	}
	d.suspend = c.singlePath(at.Child("suspend", "path"), spec.Suspend.Path, "spec")
	c.keepOutOfTemplates(d, at.Child("suspend", "path"), d.suspend)
	if spec.TTLPath != "" {
		d.ttl = c.singlePath(at.Child("ttlPath"), spec.TTLPath, "spec")
	}
	c.status(d, at.Child("status"))
	c.edits(d, at)
	for i, text := range spec.Mutable {
		at := at.Child("mutable").Index(i)
		d.mutable = append(d.mutable, c.fieldPath(at, text, "spec"))
		c.keepOutOfTemplates(d, at, d.mutable[i])
	}
	for i, rule := range spec.References {
		at := at.Child("references").Index(i)
		d.references = append(d.references, c.path(at.Child("path"), rule.Path, "spec"))
		if supported := []string{"ConfigMap", "Secret"}; !slices.Contains(supported, rule.Kind) {
			c.errs = append(c.errs, field.NotSupported(at.Child("kind"), rule.Kind, supported))
		}
	}
	if spec.Autoscaling != nil {
		c.autoscaling(d, at.Child("autoscaling"))
	}
}

func (c *compiler) podSet(at *field.Path, rule workload.PodSetRule) podSetRule {
	compiled := podSetRule{
		fieldRule:      c.rule(at, c.path(at.Child("path"), rule.Path, "spec"), rule.When, ""),
		name:           rule.Name,
		indexLabel:     rule.IndexLabel,
		nameFrom:       compileFormula[string](c, at.Child("nameFrom"), expression.Field, rule.NameFrom),
		count:          compileFormula[int64](c, at.Child("count"), expression.Field, rule.Count),
		containers:     compileFormula[[]any](c, at.Child("addedContainers"), expression.Field, rule.AddedContainers),
		initContainers: compileFormula[[]any](c, at.Child("addedInitContainers"), expression.Field, rule.AddedInitContainers),
	}
	if rule.Template != "" {
		compiled.template = c.path(at.Child("template"), rule.Template)
	}
	if !compiled.template.IsSingle() {
		c.invalid(at.Child("template"), rule.Template, "a pod set has one template, so put [*] in the path instead")
	}
	if len(compiled.path) == 1 && rule.Template == "" {
		c.errs = append(c.errs, field.Required(at.Child("template"), "give the path from spec to the pod template"))
	}
	switch {
	case (rule.Name == "") == (rule.NameFrom == ""):
		c.invalid(at.Child("name"), rule.Name, "give either name or nameFrom")
	case rule.Name != "":
		c.check(at.Child("name"), rule.Name, validation.IsDNS1123Label)
	}
	if rule.IndexLabel != "" {
		c.check(at.Child("indexLabel"), rule.IndexLabel, validation.IsQualifiedName)
	}
	return compiled
}

// keepOutOfTemplates is for a field that changes on a running job, whose pods were checked and charged as they were.
func (c *compiler) keepOutOfTemplates(d *Declared, at *field.Path, path fieldpath.Path) {
	for _, rule := range d.podSets {
		template := slices.Concat(rule.path, rule.template)
		if len(path) > 0 && len(template) > 1 && path.Overlaps(template) {
			c.invalid(at, path.String(), "it must lie outside the pod template "+template.String())
			return
		}
	}
}

func (c *compiler) status(d *Declared, at *field.Path) {
	rules := d.spec.Status
	c.require(at.Child("stopped"), rules.Stopped)
	d.succeeded = compileFormula[bool](c, at.Child("succeeded"), expression.Status, rules.Succeeded)
	d.failed = compileFormula[bool](c, at.Child("failed"), expression.Status, rules.Failed)
	d.ready = compileFormula[bool](c, at.Child("ready"), expression.Status, rules.Ready)
	d.stopped = compileFormula[bool](c, at.Child("stopped"), expression.Status, rules.Stopped)
	d.ending = compileFormula[bool](c, at.Child("ending"), expression.Pods, rules.Ending)
}

// edits compiles the rules that judge a job or change its copy.
func (c *compiler) edits(d *Declared, spec *field.Path) {
	for i, rule := range d.spec.Refuse {
		at := spec.Child("refuse").Index(i)
		c.require(at.Child("message"), rule.Message)
		d.refuse = append(d.refuse, c.rule(at, c.path(at.Child("path"), rule.Path, "spec", "metadata"), rule.When, rule.Message))
	}
	for i, rule := range d.spec.Strip {
		at := spec.Child("strip").Index(i)
		d.strip = append(d.strip, c.rule(at, c.fieldPath(at.Child("path"), rule.Path, "spec"), rule.When, rule.Reason))
	}
	for i, rule := range d.spec.Force {
		at := spec.Child("force").Index(i)
		c.require(at.Child("value"), rule.Value)
		compiled := c.rule(at, c.fieldPath(at.Child("path"), rule.Path, "spec"), rule.When, rule.Reason)
		compiled.value = compileFormula[any](c, at.Child("value"), expression.Field, rule.Value)
		d.force = append(d.force, compiled)
	}
}

func (c *compiler) autoscaling(d *Declared, at *field.Path) {
	rule := d.spec.Autoscaling
	refusal := "autoscaling needs the provider's consent. Turn it off, or ask the provider to run: kubectl kcp workload kinds enable " +
		d.resource.GroupResource().String() + " --allow-autoscaling"
	d.autoscaling = new(c.rule(at, c.path(at.Child("path"), rule.Path, "spec"), rule.When, refusal))
	if child := rule.Child; child != nil {
		at := at.Child("child")
		c.check(at.Child("resource"), child.Resource, validation.IsDNS1035Label)
		d.childName = c.singlePath(at.Child("namePath"), child.NamePath, "status")
		d.childSpec = c.singlePath(at.Child("specPath"), child.SpecPath, "spec")
	}
}

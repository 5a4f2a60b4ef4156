package queue

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/jobferry/jobferry/pkg/queue/internal/amount"
)

// Kueue's limits on one ClusterQueue.
const (
	maxFlavors        = 256
	maxResources      = 256
	maxQuotasPerGroup = 512
)

// CheckFlavor returns what is wrong with a ResourceFlavor.
func CheckFlavor(flavor *kueue.ResourceFlavor) Findings {
	var c checker
	spec := field.NewPath("spec")
	c.add(metav1validation.ValidateLabels(flavor.Spec.NodeLabels, spec.Child("nodeLabels"))...)
	seen := sets.New[string]()
	for i, taint := range flavor.Spec.NodeTaints {
		path := spec.Child("nodeTaints").Index(i)
		c.add(metav1validation.ValidateLabelName(taint.Key, path.Child("key"))...)
		c.labelValue(path.Child("value"), taint.Value)
		c.unique(seen, path, taint.Key+":"+string(taint.Effect))
	}
	for i, toleration := range flavor.Spec.Tolerations {
		path := spec.Child("tolerations").Index(i)
		if toleration.Key != "" || toleration.Operator != corev1.TolerationOpExists {
			c.add(metav1validation.ValidateLabelName(toleration.Key, path.Child("key"))...)
		}
		c.labelValue(path.Child("value"), toleration.Value)
	}
	return c.findings()
}

// CheckLocalQueue returns what is wrong with a LocalQueue.
func CheckLocalQueue(queue *kueue.LocalQueue) Findings {
	var c checker
	if queue.Spec.ClusterQueue == "" {
		c.add(field.Required(field.NewPath("spec", "clusterQueue"), "name the ClusterQueue to use"))
	}
	c.unsupportedIf(queue.Spec.FairSharing != nil, "spec.fairSharing")
	return c.findings()
}

func checkCohort(spec *kueue.CohortSpec) Findings {
	var c checker
	c.weight(spec.FairSharing)
	c.resourceGroups(spec.ResourceGroups, func(path *field.Path, quota kueue.ResourceQuota) {
		c.limitsNeed("spec.parentName", spec.ParentName, path, quota)
	})
	return c.findings()
}

func checkClusterQueue(spec *kueue.ClusterQueueSpec) Findings {
	var c checker
	path := field.NewPath("spec")
	c.weight(spec.FairSharing)
	c.resourceGroups(spec.ResourceGroups, func(path *field.Path, quota kueue.ResourceQuota) {
		c.limitsNeed("spec.cohortName", spec.CohortName, path, quota)
		if limit := quota.LendingLimit; limit != nil && amount.Of(quota.Name, *limit) > amount.Of(quota.Name, quota.NominalQuota) {
			c.add(field.Invalid(path.Child("lendingLimit"), limit.String(), "must not exceed nominalQuota"))
		}
	})
	c.add(metav1validation.ValidateLabelSelector(spec.NamespaceSelector, metav1validation.LabelSelectorValidationOptions{}, path.Child("namespaceSelector"))...)

	p := policyOf(spec)
	if p.preemptsToBorrow && p.reclaim == kueue.PreemptionPolicyNever {
		c.add(field.Forbidden(path.Child("preemption", "borrowWithinCohort"), "needs reclaimWithinCohort to be LowerPriority or Any"))
	}
	if f := spec.FlavorFungibility; f != nil && f.Preference != nil && (p.stopAtBorrow || p.stopAtPreempt) {
		c.add(field.Forbidden(path.Child("flavorFungibility", "preference"), "needs whenCanBorrow and whenCanPreempt to be TryNextFlavor"))
	}

	c.unsupportedIf(hasAdmissionChecks(spec), "spec.admissionChecksStrategy")
	c.unsupportedIf(spec.AdmissionScope != nil && spec.AdmissionScope.AdmissionMode == kueue.UsageBasedAdmissionFairSharing, "spec.admissionScope")
	c.unsupportedIf(spec.ConcurrentAdmissionPolicy != nil, "spec.concurrentAdmissionPolicy")
	return c.findings()
}

func hasAdmissionChecks(spec *kueue.ClusterQueueSpec) bool {
	return spec.AdmissionChecksStrategy != nil && len(spec.AdmissionChecksStrategy.AdmissionChecks) > 0
}

// checker collects what Kueue's webhooks would refuse. The rules in the CRDs are left to the server.
type checker struct {
	errs        field.ErrorList
	unsupported []string
}

func (c *checker) add(errs ...*field.Error) {
	c.errs = append(c.errs, errs...)
}

func (c *checker) unsupportedIf(set bool, path string) {
	if set {
		c.unsupported = append(c.unsupported, path)
	}
}

func (c *checker) findings() Findings {
	var problems []string
	for _, err := range c.errs {
		problems = append(problems, err.Error())
	}
	slices.Sort(problems)
	return Findings{Invalid: strings.Join(abridge(problems), "; "), Unsupported: c.unsupported}
}

func (c *checker) unique(seen sets.Set[string], path *field.Path, name string) {
	if seen.Has(name) {
		c.add(field.Duplicate(path, name))
	}
	seen.Insert(name)
}

func (c *checker) labelValue(path *field.Path, value string) {
	for _, problem := range validation.IsValidLabelValue(value) {
		c.add(field.Invalid(path, value, problem))
	}
}

func (c *checker) notNegative(path *field.Path, q *resource.Quantity) {
	if q != nil && q.Sign() < 0 {
		c.add(field.Invalid(path, q.String(), "must not be negative"))
	}
}

func (c *checker) atMost(path *field.Path, count, limit int, what string) {
	if count > limit {
		c.add(field.Invalid(path, count, fmt.Sprintf("must have at most %d %s", limit, what)))
	}
}

func (c *checker) weight(sharing *kueue.FairSharing) {
	if sharing == nil || sharing.Weight == nil {
		return
	}
	path := field.NewPath("spec", "fairSharing", "weight")
	c.notNegative(path, sharing.Weight)
	// Quantities come in steps of 1n.
	if weight := weightOf(sharing); weight > 0 && weight < 1.5e-9 {
		c.add(field.Invalid(path, sharing.Weight.String(), "must be 0, or more than 1n"))
	}
}

func (c *checker) limitsNeed(parentField string, parent kueue.CohortReference, path *field.Path, quota kueue.ResourceQuota) {
	if parent == "" && quota.BorrowingLimit != nil {
		c.add(field.Forbidden(path.Child("borrowingLimit"), "needs "+parentField))
	}
	if parent == "" && quota.LendingLimit != nil {
		c.add(field.Forbidden(path.Child("lendingLimit"), "needs "+parentField))
	}
}

func (c *checker) resourceGroups(groups []kueue.ResourceGroup, checkLimits func(*field.Path, kueue.ResourceQuota)) {
	root := field.NewPath("spec", "resourceGroups")
	resources, flavors := sets.New[string](), sets.New[string]()
	for i, group := range groups {
		for j, name := range group.CoveredResources {
			path := root.Index(i).Child("coveredResources").Index(j)
			c.add(metav1validation.ValidateLabelName(string(name), path)...)
			c.unique(resources, path, string(name))
		}
		for j, flavor := range group.Flavors {
			path := root.Index(i).Child("flavors").Index(j)
			c.unique(flavors, path.Child("name"), string(flavor.Name))
			if !slices.EqualFunc(flavor.Resources, group.CoveredResources, func(q kueue.ResourceQuota, name corev1.ResourceName) bool { return q.Name == name }) {
				c.add(field.Forbidden(path.Child("resources"), "must list the coveredResources, in the same order"))
			}
			for k, quota := range flavor.Resources {
				path := path.Child("resources").Index(k)
				c.notNegative(path.Child("nominalQuota"), &quota.NominalQuota)
				c.notNegative(path.Child("borrowingLimit"), quota.BorrowingLimit)
				c.notNegative(path.Child("lendingLimit"), quota.LendingLimit)
				checkLimits(path, quota)
			}
		}
		c.atMost(root.Index(i), len(group.Flavors)*len(group.CoveredResources), maxQuotasPerGroup, "pairs of flavor and resource")
	}
	c.atMost(root, flavors.Len(), maxFlavors, "flavors")
	c.atMost(root, resources.Len(), maxResources, "covered resources")
}

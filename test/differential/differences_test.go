package differential

// difference is the step at which the engine and Kueue part ways. Later steps are not compared.
type difference struct {
	step string
	// cause is the row of the table in docs/queues.md that explains it.
	cause string
	// racy means that Kueue's decision depends on timing, so a new recording may agree with ours.
	racy bool
}

const (
	moreCombinations = "More combinations of flavors"
	firstFlavor      = "Always from the first flavor"
	keptForPreemptor = "Freed quota goes to the preemptor"
	keptQuota        = "Unlent quota stays usable"
)

var knownDifferences = map[string]difference{
	"kept-quota-in-overdrawn-cohort": {step: "submit b", cause: keptQuota},

	"random-008": {step: "submit c", cause: moreCombinations},
	"random-030": {step: "submit d", cause: moreCombinations},
	"random-067": {step: "submit l", cause: moreCombinations},
	"random-082": {step: "submit l", cause: moreCombinations},
	"random-083": {step: "submit f", cause: moreCombinations},

	"random-055": {step: "finish a", cause: firstFlavor, racy: true},
	"random-073": {step: "finish d", cause: firstFlavor},
	"random-095": {step: "finish f", cause: firstFlavor},

	"random-034": {step: "submit l", cause: keptForPreemptor, racy: true},
	"random-084": {step: "finish c", cause: keptForPreemptor, racy: true},
	"random-100": {step: "submit m", cause: keptForPreemptor, racy: true},
}

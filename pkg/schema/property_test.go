package schema

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/runtime"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
)

func same(what string, a, b *props) error {
	if compact(a) != compact(b) {
		return fmt.Errorf("%s:\n%s\n%s", what, compact(a), compact(b))
	}
	return nil
}

func union(a, b *props) *props {
	merged, conflicts := Merge(a, b)
	if len(conflicts) > 0 {
		panic(fmt.Sprint(conflicts))
	}
	return merged
}

func TestRepairIsIdempotentAndItsResultIsValid(t *testing.T) {
	forSeeds(t, 600, func(g generator) error {
		root := g.wild(3)
		root["type"], root["x-kubernetes-int-or-string"] = typeObject, false
		input := must(Parse([]byte(compact(root))))
		before := input.DeepCopy()
		once, _, err := Repair(input)
		if err != nil {
			return err
		}
		twice, repairs, err := Repair(once)
		if err != nil || len(repairs) > 0 {
			return fmt.Errorf("the second pass made %v, %w\n%s", repairs, err, compact(once))
		}
		if err := serverRefusal(once); err != nil {
			return fmt.Errorf("%w\n%s", err, compact(once))
		}
		return errors.Join(same("the input changed", before, input), same("not idempotent", once, twice))
	})
}

func TestMergeIsCommutativeAssociativeAndIdempotent(t *testing.T) {
	forSeeds(t, 150, func(g generator) error {
		a, b, c := g.member(), g.member(), g.member()
		before, ab := a.DeepCopy(), union(a, b)
		return errors.Join(
			same("not commutative", ab, union(b, a)),
			same("not associative", union(ab, c), union(a, union(b, c))),
			same("merging a member again changed the union", ab, union(ab, a)),
			same("the input changed", before, a),
		)
	})
}

// server returns what an API server with this schema does with an object: an error unless it stores
// the object whole.
func server(s *props) func(map[string]any) error {
	structural, validator, err := compile(s)
	rules := cel.NewValidator(must(structural, err), true, celconfig.PerCallLimit)
	return func(sent map[string]any) error {
		stored := runtime.DeepCopyJSON(sent)
		pruning.Prune(stored, structural, true)
		defaulting.PruneNonNullableNullsWithoutDefaults(stored, structural)
		if compact(stored) != compact(sent) {
			return fmt.Errorf("pruned to %s", compact(stored))
		}
		defaulting.Default(stored, structural)
		errs := append(validation.ValidateCustomResource(nil, stored, validator), listtype.ValidateListSetsAndMaps(nil, structural, stored)...)
		if len(errs) == 0 && rules != nil {
			errs, _ = rules.Validate(context.Background(), nil, structural, stored, nil, celconfig.RuntimeCELCostBudget)
		}
		return errs.ToAggregate()
	}
}

func TestObjectValidOnAMemberSurvivesTheUnion(t *testing.T) {
	valid := 0
	forSeeds(t, 100, func(g generator) error {
		members := []*props{g.member(), g.member(), g.member()}
		merged := union(union(members[0], members[1]), members[2])
		if _, repairs, err := Repair(merged); err != nil || len(repairs) > 0 {
			return fmt.Errorf("the union needs repairs: %v, %w", repairs, err)
		}
		onUnion := server(merged)
		for _, member := range members {
			onMember := server(member)
			for range 15 {
				sent := g.value(member).(map[string]any)
				if onMember(sent) != nil {
					continue
				}
				valid++
				if err := onUnion(sent); err != nil {
					return fmt.Errorf("%w\nobject %s\nmember %s\nunion %s", err, compact(sent), compact(member), compact(merged))
				}
			}
		}
		return nil
	})
	if t.Logf("%d valid objects", valid); valid < 500 {
		t.Error("too few of the generated objects were valid to show anything")
	}
}

func TestTargetStoresWholeWhatFits(t *testing.T) {
	fits, misfits := 0, 0
	forSeeds(t, 150, func(g generator) error {
		target, other := g.member(), g.member()
		fitter, onTarget := must(NewFitter(target, union(target, other))), server(target)
		for range 20 {
			sent := g.value(pick(g, target, other)).(map[string]any)
			before := compact(sent)
			fitted, found := fitter.Fit(sent, FitOptions{})
			if compact(sent) != before {
				return fmt.Errorf("Fit changed %s", before)
			}
			if len(found) > 0 {
				if misfits++; onTarget(sent) == nil {
					return fmt.Errorf("the target takes %s, despite %v", before, found)
				}
				continue
			}
			fits++
			// A null that the target drops said nothing.
			defaulting.PruneNonNullableNullsWithoutDefaults(fitted, fitter.target)
			if err := onTarget(fitted); err != nil {
				return fmt.Errorf("%s fits as %s, and yet: %w", before, compact(fitted), err)
			}
		}
		return nil
	})
	if fits < 300 || misfits < 300 {
		t.Errorf("%d fits and %d misfits are too few to show anything", fits, misfits)
	}
}

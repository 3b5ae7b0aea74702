package provider

import (
	"context"
	"fmt"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

// meaning gives the same text for two ways of writing one value. As a plan
// modifier it keeps the prior value of an argument of which only the form has
// changed. Terraform allows that in place of the configured one, and shows no diff.
type meaning func(string) (string, error)

var (
	_ planmodifier.String = meaning(nil)
	_ planmodifier.Set    = meaning(nil)
)

func meaningOf[T any](read func(string) (T, error), show func(T) string) meaning {
	return func(text string) (string, error) {
		value, err := read(text)
		if err != nil {
			return "", err
		}
		return show(value), nil
	}
}

func stringer[T fmt.Stringer](read func(string) (T, error)) meaning { return meaningOf(read, T.String) }

var asDuration = stringer(pki.ParseDuration)

// of gives an attribute this meaning.
func (mean meaning) of(attribute schema.StringAttribute) schema.StringAttribute {
	attribute.PlanModifiers = append(attribute.PlanModifiers, mean)
	return attribute
}

// setOf is an optional set of strings with this meaning.
func (mean meaning) setOf(description string) schema.SetAttribute {
	return schema.SetAttribute{Optional: true, ElementType: types.StringType, MarkdownDescription: description,
		PlanModifiers: []planmodifier.Set{mean}}
}

func (meaning) Description(context.Context) string { return "A change of form alone is no change." }

func (mean meaning) MarkdownDescription(ctx context.Context) string { return mean.Description(ctx) }

func (mean meaning) PlanModifyString(
	_ context.Context, req planmodifier.StringRequest, resp *planmodifier.StringResponse,
) {
	if !req.StateValue.Equal(req.PlanValue) && mean.same([]types.String{req.StateValue}, []types.String{req.PlanValue}) {
		resp.PlanValue = req.StateValue
	}
}

func (mean meaning) PlanModifySet(_ context.Context, req planmodifier.SetRequest, resp *planmodifier.SetResponse) {
	if isSet(req.StateValue) && isSet(req.PlanValue) && mean.same(stringsOf(req.StateValue), stringsOf(req.PlanValue)) {
		resp.PlanValue = req.StateValue
	}
}

func (mean meaning) same(a, b []types.String) bool {
	first, ok := mean.all(a)
	second, alsoOK := mean.all(b)
	return ok && alsoOK && slices.Equal(first, second)
}

// all is the sorted set of meanings, if every value has one.
func (mean meaning) all(values []types.String) (meant []string, ok bool) {
	for _, value := range values {
		text, err := mean(value.ValueString())
		if err != nil || !isSet(value) {
			return nil, false
		}
		meant = append(meant, text)
	}
	slices.Sort(meant)
	return slices.Compact(meant), true
}

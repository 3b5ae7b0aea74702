package provider

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-framework/types/basetypes"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
)

// inputs turns Terraform values into plain ones. Validation, plan and apply all
// read through it, so each refuses the same things in the same words.
type inputs struct {
	ctx   context.Context
	diags *diag.Diagnostics
	// stored is set for values from state. An earlier release accepted those, so none is refused.
	stored bool
	// unknown is set once a value that is not known yet has been passed over.
	unknown bool
}

func newInputs(ctx context.Context, diags *diag.Diagnostics) *inputs {
	return &inputs{ctx: ctx, diags: diags}
}

func storedInputs(ctx context.Context, diags *diag.Diagnostics) *inputs {
	return &inputs{ctx: ctx, diags: diags, stored: true}
}

// fork reports to the same place, and keeps its own count of unknowns.
func (in *inputs) fork() *inputs { return &inputs{ctx: in.ctx, diags: in.diags, stored: in.stored} }

// refuse names the attribute, and attaches no path to the error: Terraform would then quote the
// attribute's source, which may be a key.
func (in *inputs) refuse(at path.Path, why string) {
	if !in.stored {
		in.diags.AddError("Invalid "+at.String(), at.String()+": "+report.RedactInput(why)+".")
	}
}

// given reports whether a value is there to be read.
func (in *inputs) given(value attr.Value) bool {
	in.unknown = in.unknown || value.IsUnknown()
	return !value.IsNull() && !value.IsUnknown()
}

// parse returns ok only for a value that is set, known and valid. Of a stored
// value that is not valid, it returns as much as read makes of it.
func parse[T any](in *inputs, at path.Path, value types.String, read func(string) (T, error)) (parsed T, ok bool) {
	return parsePEM(in, at, value, withoutPEM(in, read))
}

// withoutPEM refuses PEM before read sees it: a key's body can pass for a name, and would then be shown and published.
func withoutPEM[T any](in *inputs, read func(string) (T, error)) func(string) (T, error) {
	return func(text string) (none T, err error) {
		if !in.stored && pki.HoldsPEM(text) {
			return none, errHoldsPEM
		}
		return read(text)
	}
}

// parsePEM is parse for text that may rightly hold PEM.
func parsePEM[T any](in *inputs, at path.Path, value types.String, read func(string) (T, error)) (T, bool) {
	var none T
	if !in.given(value) {
		return none, false
	}
	parsed, err := read(value.ValueString())
	if err != nil && !in.stored {
		in.refuse(at, err.Error())
		return none, false
	}
	return parsed, true
}

// text returns a string that passes check, or "".
func (in *inputs) text(at path.Path, value types.String, check func(string) error) string {
	text, _ := parse(in, at, value, func(text string) (string, error) { return text, check(text) })
	return text
}

// duration returns nil for a value that is not set.
func (in *inputs) duration(at path.Path, value types.String) *time.Duration {
	if d, ok := parse(in, at, value, pki.ParseDuration); ok {
		return &d
	}
	return nil
}

// collection is a list or set of strings.
type collection interface {
	attr.Value
	Elements() []attr.Value
}

func stringsOf(values collection) (texts []types.String) {
	for _, element := range values.Elements() {
		text, _ := element.(types.String)
		texts = append(texts, text)
	}
	return texts
}

func parseEach(in *inputs, at path.Path, values collection, read func(string) (string, error)) []string {
	return parseEachPEM(in, at, values, withoutPEM(in, read))
}

// parseEachPEM is parseEach for texts that may rightly hold PEM.
func parseEachPEM(in *inputs, at path.Path, values collection, read func(string) (string, error)) []string {
	if !in.given(values) {
		return nil
	}
	var parsed []string
	for _, value := range stringsOf(values) {
		if value.IsNull() {
			in.refuse(at, "it holds a null; remove that, for example with compact(...)")
		}
		if text, ok := parsePEM(in, at, value, read); ok && text != "" {
			parsed = append(parsed, text)
		}
	}
	return parsed
}

// boolean returns nil for a value that is not set.
func (in *inputs) boolean(value types.Bool) *bool {
	if in.given(value) {
		return new(value.ValueBool())
	}
	return nil
}

// parseSet is parseEach that tells an empty set, for which it returns no nil, from none.
func parseSet(in *inputs, at path.Path, values types.Set, read func(string) (string, error)) []string {
	if parsed := parseEach(in, at, values, read); !values.IsNull() {
		return append([]string{}, parsed...)
	}
	return nil
}

// stringMap leaves out null values, as if they were not written. check may be nil.
func (in *inputs) stringMap(at path.Path, values types.Map, check func(map[string]string) error) map[string]string {
	parsed := map[string]string{}
	if !in.given(values) {
		return parsed
	}
	for key, element := range values.Elements() {
		if !in.stored && pki.HoldsPEM(key) {
			// The SDK logs the path of every value, and a map's key is part of that.
			in.refuse(at, "one of its keys holds PEM, which is not shown here; use a name for the key")
		} else if value, _ := element.(types.String); in.given(value) {
			parsed[key] = value.ValueString()
		}
	}
	if check != nil {
		if err := check(parsed); err != nil {
			in.refuse(at, err.Error())
		}
	}
	return parsed
}

// block decodes a single block. If it is absent or unknown, every field of the result is null.
func block[T any](in *inputs, value types.Object) (model T, ok bool) {
	if ok = in.given(value); ok {
		in.diags.Append(value.As(in.ctx, &model, basetypes.ObjectAsOptions{})...)
	}
	return model, ok
}

// blocks yields the known ones among repeated blocks, with their paths.
func blocks[T any](in *inputs, at path.Path, values types.List) iter.Seq2[path.Path, T] {
	return func(yield func(path.Path, T) bool) {
		if !in.given(values) {
			return
		}
		for i, element := range values.Elements() {
			object, _ := element.(types.Object)
			if model, ok := block[T](in, object); ok && !yield(at.AtListIndex(i), model) {
				return
			}
		}
	}
}

// isSet reports a value that is certainly set. An unknown one may yet turn out null.
func isSet(value attr.Value) bool { return !value.IsNull() && !value.IsUnknown() }

func verbatim(text string) (string, error) { return text, nil }

func notEmpty(text string) error {
	if text == "" {
		return errors.New("it is empty; give it a value")
	}
	return nil
}

func parseTimeout(text string) (time.Duration, error) {
	d, err := pki.ParseDuration(text)
	if err == nil && d < time.Second {
		err = fmt.Errorf("%q is too short; use at least 1s", text)
	}
	return d, err
}

// stringList is never null, so that an empty one equals the planned [].
func stringList(items []string) types.List {
	return types.ListValueMust(types.StringType, valuesOf(items))
}

func stringSet(items []string) types.Set {
	return types.SetValueMust(types.StringType, valuesOf(items))
}

func valuesOf(items []string) []attr.Value {
	values := make([]attr.Value, len(items))
	for i, item := range items {
		values[i] = types.StringValue(item)
	}
	return values
}

package cli

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/inspect"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/webhook"
)

// Scripts read these fields, so none changes its name or meaning. What is not known is null, and no list is.

type overviewJSON struct {
	Webhooks   []webhookJSON `json:"webhooks"`
	Faults     []faultJSON   `json:"faults"`
	NotChecked []string      `json:"not_checked"`
	Notes      []string      `json:"notes"`
}

type webhookJSON struct {
	Name        *string        `json:"name"`
	Namespace   *string        `json:"namespace"`
	ServiceName *string        `json:"service_name"`
	URL         *string        `json:"url"`
	Status      inspect.Status `json:"status"`
	FailsClosed bool           `json:"fails_closed"`
	NotBefore   *string        `json:"not_before"`
	NotAfter    *string        `json:"not_after"`
	CANotAfter  *string        `json:"ca_not_after"`
	Issuer      *string        `json:"issuer"`
	ManagedBy   *string        `json:"managed_by"`
	SecretName  *string        `json:"secret_name"`
	Callers     []callerJSON   `json:"callers"`
}

type callerJSON struct {
	Kind    string  `json:"kind"`
	Name    *string `json:"name"`
	Webhook *string `json:"webhook"`
}

type faultJSON struct {
	Code     report.Code  `json:"code"`
	Webhooks []string     `json:"webhooks"`
	Causes   []string     `json:"causes"`
	Objects  []objectJSON `json:"objects"`
	NextStep string       `json:"next_step"`
}

type objectJSON struct {
	Kind      string  `json:"kind"`
	Namespace *string `json:"namespace"`
	Name      *string `json:"name"`
	WrittenBy *string `json:"written_by"`
	WrittenAt *string `json:"written_at"`
}

func asJSON(o inspect.Overview) string {
	value := overviewJSON{
		Webhooks: each(o.Rows, encodeRow), Faults: each(o.Faults, encodeFault),
		NotChecked: report.Texts(o.Gaps), Notes: report.Texts(o.Notes),
	}
	encoded, _ := json.MarshalIndent(value, "", "  ") // Strings, booleans and lists of them always encode.

	// JSON may hold some characters that a terminal obeys. They occur only in strings, where an escape means the same.
	var out strings.Builder
	for _, r := range string(encoded) {
		if r == '\n' || unicode.IsPrint(r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.Encode([]rune{r}) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String() + "\n"
}

func encodeRow(row inspect.Row) webhookJSON {
	value := webhookJSON{
		Name: textOrNull(inspect.NameOf(row.Destination)), URL: textOrNull(row.URL),
		Namespace: textOrNull(row.Service.Namespace), ServiceName: textOrNull(row.Service.Name),
		Status: row.Status, FailsClosed: row.FailsClosed, CANotAfter: timeOrNull(row.CAEnd),
		ManagedBy: textOrNull(string(row.Manager)), SecretName: textOrNull(row.Secret.Name),
		Callers: each(row.Callers, func(c webhook.Caller) callerJSON {
			return callerJSON{c.Object.Kind, textOrNull(c.Object.Name), textOrNull(c.Entry)}
		}),
	}
	if row.Leaf != nil {
		value.NotBefore, value.NotAfter = timeOrNull(row.Leaf.NotBefore), timeOrNull(row.Leaf.NotAfter)
		value.Issuer = textOrNull(row.Leaf.Issuer.String())
	}
	return value
}

func encodeFault(fault inspect.Fault) faultJSON {
	return faultJSON{
		Code: fault.Code, Webhooks: each(fault.Webhooks, report.Redact), Causes: each(fault.Causes, report.ForCommand),
		Objects: each(fault.Objects, func(o inspect.Object) objectJSON {
			return objectJSON{
				o.Kind, textOrNull(o.Namespace), textOrNull(o.Name), textOrNull(o.Manager), timeOrNull(o.At),
			}
		}),
		NextStep: fault.NextStep.Text,
	}
}

// each never returns nil.
func each[From, To any](items []From, encode func(From) To) []To {
	values := make([]To, len(items))
	for i, item := range items {
		values[i] = encode(item)
	}
	return values
}

func textOrNull(text string) *string {
	if text == "" {
		return nil
	}
	return new(report.Redact(text))
}

func timeOrNull(t time.Time) *string {
	if t.IsZero() {
		return nil
	}
	return new(pki.Timestamp(t))
}

package acceptance

import (
	"encoding/json"
	"strings"
	"testing"
)

// stateJSON is JSON of which a test changes some fields, and keeps the others as they are.
type stateJSON map[string]json.RawMessage

func stateField[T any](f *fixture, of stateJSON, name string) (value T) {
	f.t.Helper()
	f.check(json.Unmarshal(of[name], &value))
	return value
}

func asJSON[T any](f *fixture, value T) []byte {
	f.t.Helper()
	text, err := json.Marshal(value)
	f.check(err)
	return text
}

// editInstance changes one resource of the root module in the state file.
func (f *fixture) editInstance(address string, edit func(instance stateJSON)) {
	f.t.Helper()
	var file stateJSON
	f.check(json.Unmarshal([]byte(f.stateText()), &file))
	resources := stateField[[]stateJSON](f, file, "resources")
	for _, r := range resources {
		if stateField[string](f, r, "type")+"."+stateField[string](f, r, "name") == address {
			instances := stateField[[]stateJSON](f, r, "instances")
			edit(instances[0])
			r["instances"] = asJSON(f, instances)
			file["resources"] = asJSON(f, resources)
			f.restoreState(string(asJSON(f, file)))
			return
		}
	}
	f.t.Fatalf("%s is not in the state", address)
}

// storeRecord replaces a resource's private state.
func (f *fixture) storeRecord(address, record string) {
	f.t.Helper()
	f.editInstance(address, func(instance stateJSON) {
		instance["private"] = asJSON(f, asJSON(f, map[string][]byte{"record": []byte(record)}))
	})
}

// storeAttributes replaces attributes of a resource with those of a JSON object.
func (f *fixture) storeAttributes(address, attributes string) {
	f.t.Helper()
	f.editInstance(address, func(instance stateJSON) {
		stored := stateField[stateJSON](f, instance, "attributes")
		f.check(json.Unmarshal([]byte(attributes), &stored))
		instance["attributes"] = asJSON(f, stored)
	})
}

func TestStateThatCannotBeReadIsRefusedWithAWayOut(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.install(stack{})
	good := f.stateText()

	f.expectNoWrites(func() {
		for _, address := range []string{caAddress, certificateAddress, bundleAddress, restartAddress} {
			f.storeRecord(address, `{"version":99,"record":{}}`)
			f.expectApplyError("State is from a newer provider", address, "version 99", "Upgrade the provider")
			f.storeRecord(address, `{"version":1,"record":"text"}`)
			f.expectApplyError("State is damaged", address, "state rm")
			f.restoreState(good)
		}
		f.storeAttributes(certificateAddress, string(asJSON(f, map[string]string{"private_key_pem": f.attribute(caAddress, "private_key_pem")})))
		result := f.expectApplyError("State is damaged", certificateAddress, "do not match")
		f.expectLacks(result.Text(), "PRIVATE KEY", strings.Split(f.attribute(caAddress, "private_key_pem"), "\n")[2])
	})

	f.run("state", "rm", certificateAddress)
	f.applyUnderProber()
	f.expectEmptyPlan()
}

func TestStoredArgumentsThatValidationWouldRefuseAreStillRead(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.install(stack{})
	f.storeAttributes(caAddress, `{"common_name": "`+strings.Repeat("a", 65)+`", "renew_before": "4000d"}`)
	f.storeAttributes(certificateAddress, `{"dns_names": ["under_score.example.com"], "labels": {"a b": "c"}, "ca_overlap": "soon"}`)
	f.storeAttributes(bundleAddress, `{"timeouts": {"create": "0s", "update": null}}`)
	f.storeAttributes(restartAddress, `{"annotation": "not a key"}`)

	f.apply("-refresh-only")
	if got := attributeAs[[]string](f, certificateAddress, "dns_names"); len(got) != 1 || got[0] != "under_score.example.com" {
		t.Errorf("the refresh changed dns_names to %q", got)
	}

	f.converge(2)
	f.destroy()
}

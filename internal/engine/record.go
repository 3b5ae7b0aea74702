package engine

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/report"
)

// envelope is how every record is stored.
type envelope struct {
	Version int             `json:"version"`
	Record  json.RawMessage `json:"record"`
}

// format is the stored form of one resource's record. Its version is raised,
// with an upgrade from each earlier one, when the record's meaning changes.
type format[Record any] struct {
	version  int
	upgrades upgrades[Record]
}

// upgrades reads each earlier version of a record.
type upgrades[Record any] map[int]func(json.RawMessage) (Record, error)

var (
	webhookFormat     = format[storedWebhook]{version: 1}
	caFormat          = format[CARecord]{version: 1}
	certificateFormat = format[CertificateRecord]{2, upgrades[CertificateRecord]{1: certificateFromV1}}
	bundleFormat      = format[BundleRecord]{2, upgrades[BundleRecord]{1: bundleFromV1}}
	restartFormat     = format[RestartRecord]{2, upgrades[RestartRecord]{1: restartFromV1}}
	requestFormat     = format[RequestRecord]{version: 1}
)

// decode returns the zero record if none is stored, as after a tool rewrote the state.
func (f format[Record]) decode(stored []byte) (record Record, err error) {
	if len(stored) == 0 {
		return record, nil
	}
	var outer envelope
	if err := json.Unmarshal(stored, &outer); err != nil {
		return record, damaged(err)
	}
	switch upgrade := f.upgrades[outer.Version]; {
	case outer.Version > f.version:
		return record, report.StateIsNewer(outer.Version, f.version).Err()
	case outer.Version == f.version:
		err = json.Unmarshal(outer.Record, &record)
	case upgrade != nil:
		record, err = upgrade(outer.Record)
	default:
		err = errors.New("its record has no version")
	}
	return record, damaged(err)
}

func (f format[Record]) encode(record Record) ([]byte, error) {
	inner, err := json.Marshal(record)
	return fmt.Appendf(nil, `{"version":%d,"record":%s}`, f.version, inner), err
}

func damaged(err error) error {
	if err == nil {
		return nil
	}
	return report.StateIsDamaged(err).Err()
}

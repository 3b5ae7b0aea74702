package provider

import "github.com/webhooktls/terraform-provider-webhooktls/internal/engine"

var inventoryWordings = map[engine.Code]wording{
	engine.InventoryDeferred: {"The webhooks cannot be listed",
		saying("webhooks and url_callers are null, because the provider block has a value that is not known yet. Apply what it depends on first")},
	engine.InventoryHidden:    {"The webhooks cannot be listed", saying("webhooks and url_callers are null without the permission to {permission}")},
	engine.DetailsHidden:      {"Part of the inventory is hidden", saying("Some values are null without the permission to {permission}")},
	engine.MountedSecretGone:  {say: saying("{object}, which {other} uses, is missing")},
	engine.CallerCAsEnd:       {say: saying("{place} has no CA in its caBundle that lasts beyond {at}")},
	engine.CallerAcceptsUntil: {say: saying("{place} accepts the certificate of {other} only until {at}, which is within min_remaining")},
}

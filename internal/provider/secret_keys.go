package provider

import (
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/webhook"
)

type secretKeysModel struct {
	Cert types.String `tfsdk:"cert"`
	Key  types.String `tfsdk:"key"`
	CA   types.String `tfsdk:"ca"`
}

// writtenKeysModel is the certificate's block, which has one key more.
type writtenKeysModel struct {
	secretKeysModel
	Combined types.String `tfsdk:"combined"`
}

// secretKeyDescriptions serves the resource's schema and the data source's, whose types differ.
var secretKeyDescriptions = map[string]string{
	"cert": "The data key for the certificate and its chain. Default: `tls.crt`.",
	"key":  "The data key for the private key. Default: `tls.key`.",
	"ca":   "The data key for the CA bundle. Default: `ca.crt`.",
}

func (in *inputs) secretKeys(value types.Object) webhook.Keys {
	given, _ := block[secretKeysModel](in, value)
	return given.keys(in)
}

func (in *inputs) writtenKeys(value types.Object) webhook.Keys {
	given, _ := block[writtenKeysModel](in, value)
	keys, at := given.keys(in), path.Root("secret_keys").AtName("combined")
	keys.Combined = in.text(at, given.Combined, kube.CheckDataKey)
	if keys.Combined != "" && slices.Contains([]string{keys.Cert, keys.Key, keys.CA}, keys.Combined) {
		in.refuse(at, "it has the name of cert, key or ca; give it its own")
	}
	return keys
}

func (given secretKeysModel) keys(in *inputs) webhook.Keys {
	at := path.Root("secret_keys")
	keys := webhook.Keys{
		Cert: in.text(at.AtName("cert"), orDefault(given.Cert, webhook.DefaultKeys.Cert), kube.CheckDataKey),
		Key:  in.text(at.AtName("key"), orDefault(given.Key, webhook.DefaultKeys.Key), kube.CheckDataKey),
		CA:   in.text(at.AtName("ca"), orDefault(given.CA, webhook.DefaultKeys.CA), kube.CheckDataKey),
	}
	if keys.Cert != "" && (keys.Cert == keys.Key || keys.Cert == keys.CA) || keys.Key != "" && keys.Key == keys.CA {
		in.refuse(at, "two of cert, key and ca have the same name; give each its own")
	}
	return keys
}

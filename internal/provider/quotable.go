package provider

import (
	"errors"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/path"
)

// These limit what the provider block passes to client-go, whose errors quote it.
const (
	longestName = 253
	longestPath = 4096
)

var errHoldsPEM = errors.New("it holds a key, a certificate or other PEM, which is not shown here; give that to " +
	"the argument that is meant for it")

// checkQuotable checks the arguments of the provider block that a failure to connect would quote.
func (m providerModel) checkQuotable(in *inputs) {
	atMost := func(limit int) func(string) error {
		return func(text string) error {
			if len(text) > limit {
				return fmt.Errorf("it has %d bytes, over the limit of %d; give a name, address or path, and not a file's content",
					len(text), limit)
			}
			return nil
		}
	}
	name, location := atMost(longestName), atMost(longestPath)
	in.text(path.Root("host"), m.Host, location)
	in.text(path.Root("tls_server_name"), m.TLSServerName, name)
	in.text(path.Root("config_context"), m.Context, name)
	in.text(path.Root("config_context_cluster"), m.ContextCluster, name)
	in.text(path.Root("config_context_auth_info"), m.ContextUser, name)
	for at, exec := range blocks[execModel](in, path.Root("exec"), m.Exec) {
		in.text(at.AtName("api_version"), exec.APIVersion, name)
		in.text(at.AtName("command"), exec.Command, location)
	}
}

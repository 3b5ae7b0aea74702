package acceptance

const webhookAddress = "webhooktls_webhook.this"

// webhookOf renders the resource for a fixture's webhook. An argument in body takes the place of the default.
func webhookOf(body string) string {
	return renderBlock(`resource "webhooktls_webhook" "this"`, body,
		`namespace = "$NS"`, `service_name = "`+webhookName+`"`, `secret_name = "`+secretName+`"`)
}

module "tls" {
  source = "./webhook-tls"

  namespace            = "stored-v3-module"
  service_name         = "webhook"
  secret_name          = "webhook-tls"
  validity             = "99y"
  renew_before         = "1d"
  ca_rotation_triggers = { generation = 1 }
  release_inputs       = { version = "1.0.0" }
  release              = { revision = 1 }
  wait_until_ready     = true
}

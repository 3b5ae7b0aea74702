module "tls" {
  source = "./webhook-tls"

  namespace            = "stored-v1-module"
  service_name         = "webhook"
  secret_name          = "webhook-tls"
  validity             = "99y"
  renew_before         = "1d"
  ca_rotation_triggers = { generation = 2 }
  release              = { revision = 1 }
}

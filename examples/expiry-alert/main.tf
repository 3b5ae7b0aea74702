# Renders a Prometheus rule that fires if nobody has applied in time. Publish it after every apply.
#
#   helm install webhook ../charts/webhook --namespace example
#   terraform apply
#   terraform output -raw prometheus_rules > webhooktls.rules.yml

module "tls" {
  source = "../modules/webhook-tls"

  namespace    = var.namespace
  service_name = "webhook"
  secret_name  = "webhook-tls"
}

module "expiry_rule" {
  source = "../modules/expiry-rule"

  not_after = { "${var.namespace}/webhook" = module.tls.not_after }
}

output "prometheus_rules" {
  value = module.expiry_rule.yaml
}

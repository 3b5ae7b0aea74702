# hashicorp/helm installs a chart that takes an external Secret, in the same apply.
#
#   terraform apply
#   terraform apply -var 'values=logLevel: debug'
#   terraform apply -var 'values=logLevel: debug' -var ca_generation=2

locals {
  chart = "${path.module}/../charts/webhook"
}

module "tls" {
  source = "../modules/webhook-tls"

  namespace            = var.namespace
  create_namespace     = true
  service_name         = "webhook"
  secret_name          = "webhook-tls"
  ca_rotation_triggers = { generation = var.ca_generation }

  # What goes into the release. When it changes, the provider watches caBundle through the upgrade.
  release_inputs = {
    version = yamldecode(file("${local.chart}/Chart.yaml")).version
    values  = var.values
  }

  # What comes out of it. Not depends_on, which would make the whole module wait for the release, and so be a cycle.
  release = { revision = helm_release.webhook.metadata.revision }
}

resource "helm_release" "webhook" {
  name      = "webhook"
  namespace = module.tls.namespace
  chart     = local.chart

  values = [
    yamlencode({ tls = { secretName = module.tls.secret_name } }),
    var.values,
  ]
}

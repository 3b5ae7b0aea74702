# New Relic's k8s-agents-operator: admission webhooks, and the conversion of its CRD.
# The chart needs a license key: name a Secret that has it with customSecretName in var.values.
#
# To take over a release whose chart generated its pair:
#
#   helm get values k8s-agents-operator --namespace newrelic --output yaml   # for var.values
#   terraform import helm_release.this newrelic/k8s-agents-operator
#   terraform apply
#
# That upgrade deletes each caBundle, and calls fail for the moment until the module has put it back.

locals {
  values = [var.values, yamlencode({
    admissionWebhooks = {
      autoGenerateCert = { enabled = false }
      certManager      = { enabled = false }
    }

    # The chart stops a pod before it starts the next, so with one replica each rollout fails calls.
    controllerManager = { replicas = 2 }
  })]
}

module "tls" {
  source = "../../modules/webhook-tls"

  namespace        = var.namespace
  create_namespace = true
  service_name     = "k8s-agents-operator-webhook-service"
  secret_name      = "k8s-agents-operator-controller-manager-service-cert"

  ca_rotation_triggers = { generation = var.ca_generation }
  release_inputs       = { chart = jsonencode(var.chart), values = sha256(jsonencode(local.values)) }
  release              = { revision = helm_release.this.metadata.revision }
}

resource "helm_release" "this" {
  name       = "k8s-agents-operator"
  namespace  = module.tls.namespace
  repository = var.chart.repository
  chart      = var.chart.name
  version    = var.chart.version
  values     = local.values
}

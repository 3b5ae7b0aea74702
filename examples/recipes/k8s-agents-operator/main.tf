# New Relic's k8s-agents-operator: admission webhooks, and the conversion of its CRD.
# The chart needs a license key: name a Secret that has it with customSecretName in var.values.
#
# To take over a release whose chart generated its pair:
#
#   helm get values k8s-agents-operator --namespace newrelic --output yaml   # for var.values
#   terraform import helm_release.this newrelic/k8s-agents-operator
#   terraform apply
#
# A hook makes the chart's Secret, so run no other upgrade between these steps.
# The apply's upgrade deletes each caBundle, and calls fail for a moment unless admission_policy is on.
# With admission_policy, apply once more after a first install, so that the policy covers the new CRD.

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

resource "webhooktls_webhook" "this" {
  namespace        = var.namespace
  create_namespace = true
  service_name     = "k8s-agents-operator-webhook-service"
  secret_name      = "k8s-agents-operator-controller-manager-service-cert"

  admission_policy     = var.admission_policy
  ca_rotation_triggers = { generation = var.ca_generation }
  release_inputs       = { chart = jsonencode(var.chart), values = sha256(jsonencode(local.values)) }
}

resource "helm_release" "this" {
  name       = "k8s-agents-operator"
  namespace  = webhooktls_webhook.this.namespace
  repository = var.chart.repository
  chart      = var.chart.name
  version    = var.chart.version
  values     = local.values
}

# This keeps the apply running, and so caBundle watched, until the release's webhook works.
resource "webhooktls_ready" "this" {
  namespace    = var.namespace
  service_name = webhooktls_webhook.this.service_name
  triggers     = { release = helm_release.this.metadata.revision }
}

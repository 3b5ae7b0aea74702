# slurm-operator, without cert-manager. Its CRDs are a chart of their own, slurm-operator-crds.
#
# To take over a release, whether cert-manager or the chart made its pair:
#
#   helm get values slurm-operator --namespace slinky --output yaml   # for var.values
#   terraform import helm_release.this slinky/slurm-operator
#   terraform apply
#   kubectl -n slinky annotate secret slurm-operator-webhook-ca cert-manager.io/certificate-name-
#
# If cert-manager runs with --enable-certificate-owner-ref, first remove the Secret's ownerReferences.

locals {
  secret_name = "slurm-operator-webhook-ca"

  values = [var.values, yamlencode({
    # With false, the chart overwrites the Secret and caBundle in every upgrade.
    certManager = { enabled = true, secretName = local.secret_name }
  })]
}

resource "webhooktls_webhook" "this" {
  namespace        = var.namespace
  create_namespace = true
  service_name     = "slurm-operator-webhook"
  secret_name      = local.secret_name

  # Where the chart made the Secret, Helm would delete it in the takeover.
  annotations = { "helm.sh/resource-policy" = "keep" }

  admission_policy     = var.admission_policy
  ca_rotation_triggers = { generation = var.ca_generation }
  release_inputs       = { chart = jsonencode(var.chart), values = sha256(jsonencode(local.values)) }
}

resource "helm_release" "this" {
  name       = "slurm-operator"
  namespace  = webhooktls_webhook.this.namespace
  repository = var.chart.repository
  chart      = var.chart.name
  version    = var.chart.version
  values     = local.values

  # The chart has no mode for a Secret from elsewhere, so drop what it renders for cert-manager.
  postrender = {
    binary_path = "sed"
    args        = ["-e", "/^apiVersion: cert-manager.io/,/^---/d", "-e", "/inject-ca-from:/d"]
  }
}

# This keeps the apply running, and so caBundle watched, until the release's webhook works.
resource "webhooktls_ready" "this" {
  namespace    = var.namespace
  service_name = webhooktls_webhook.this.service_name
  triggers     = { release = helm_release.this.metadata.revision }
}

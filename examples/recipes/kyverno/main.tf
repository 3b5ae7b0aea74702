# Kyverno 1.19 or later, with its own certificate controllers off. Each of its two servers:
#
#   - takes only one certificate in tls.crt, so there is no bridge, and a CA rotation takes two applies;
#   - writes its own webhook configurations, with the CAs from a second Secret;
#   - reads its pair through the API for each handshake, so it needs no restart.
#
# To take over a release that made its own pairs:
#
#   helm get values kyverno --namespace kyverno --output yaml   # for var.values
#   terraform import helm_release.this kyverno/kyverno
#   terraform apply
#   terraform apply   # removes the old CA; the adopted certificate stays trusted

locals {
  values = [var.values, yamlencode({
    admissionController = { container = { extraArgs = { disableCertManagerController = true } } }
    cleanupController   = { extraArgs = { disableCertManagerController = true } }
  })]
}

module "admission_tls" {
  source = "../../modules/webhook-tls"

  namespace        = var.namespace
  create_namespace = true
  service_name     = "kyverno-svc"
  secret_name      = "kyverno-svc.${var.namespace}.svc.kyverno-tls-pair"
  ca_bundle_secret = { name = "kyverno-svc.${var.namespace}.svc.kyverno-tls-ca", key = "tls.crt" }

  bridge        = false
  patch_bundles = false
  restart       = false

  ca_rotation_triggers = { generation = var.ca_generation }
}

module "cleanup_tls" {
  source = "../../modules/webhook-tls"

  namespace        = var.namespace
  create_namespace = true
  service_name     = "kyverno-cleanup-controller"
  secret_name      = "kyverno-cleanup-controller.${var.namespace}.svc.kyverno-tls-pair"
  ca_bundle_secret = { name = "kyverno-cleanup-controller.${var.namespace}.svc.kyverno-tls-ca", key = "tls.crt" }

  bridge        = false
  patch_bundles = false
  restart       = false

  ca_rotation_triggers = { generation = var.ca_generation }
}

resource "helm_release" "this" {
  name       = "kyverno"
  namespace  = var.namespace
  repository = var.chart.repository
  chart      = var.chart.name
  version    = var.chart.version
  values     = local.values

  # No cycle here, as neither module has anything to do after the release.
  depends_on = [module.admission_tls, module.cleanup_tls]
}

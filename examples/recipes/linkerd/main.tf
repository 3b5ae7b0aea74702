# Linkerd's control plane: three webhooks in one release, two of them in one Deployment.
# Install the chart linkerd-crds first. The mesh's own certificates are not managed here:
# put identityTrustAnchorsPEM and identity.issuer in var.values.
#
# To take over a release whose chart generated its pairs:
#
#   helm get values linkerd-control-plane --namespace linkerd --output yaml   # for var.values
#   terraform import helm_release.this linkerd/linkerd-control-plane
#   terraform apply

locals {
  # Each webhook's key in the chart's values, and its Service.
  services = {
    proxyInjector    = "linkerd-proxy-injector"
    profileValidator = "linkerd-sp-validator"
    policyValidator  = "linkerd-policy-validator"
  }
}

resource "webhooktls_webhook" "this" {
  for_each = local.services

  namespace        = var.namespace
  create_namespace = true
  service_name     = each.value
  secret_name      = "${each.value}-k8s-tls"

  # The chart's own keys are PKCS1, and a takeover would otherwise keep to that format.
  private_key_format = "PKCS8"

  # Helm would delete the Secret in the takeover.
  annotations = { "helm.sh/resource-policy" = "keep" }

  # A new caBundle makes the chart roll its pods anyway, so the release does all the restarting.
  restart = false

  admission_policy     = var.admission_policy
  ca_rotation_triggers = { generation = var.ca_generation }
}

resource "helm_release" "this" {
  name       = "linkerd-control-plane"
  namespace  = var.namespace
  repository = var.chart.repository
  chart      = var.chart.name
  version    = var.chart.version

  values = [
    var.values,

    # The chart refuses a Secret from elsewhere unless it is given caBundle too.
    yamlencode({
      for key, tls in webhooktls_webhook.this : key => { externalSecret = true, caBundle = tls.ca_bundle_pem }
    }),

    # These reach every control plane pod. The chart ignores proxyInjector.podAnnotations.
    yamlencode({ podAnnotations = { for key, tls in webhooktls_webhook.this : "webhooktls/${key}" => tls.revision } }),
  ]
}

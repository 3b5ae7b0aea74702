locals {
  key_storage = var.key_storage == null && var.ca_secret != null ? "secret" : var.key_storage

  # Helm refuses a Secret that its chart renders, unless that has these marks.
  secret_labels = var.helm_release_name == null ? var.secret_labels : merge(var.secret_labels, {
    "app.kubernetes.io/managed-by" = "Helm"
  })
  secret_annotations = var.helm_release_name == null ? var.secret_annotations : merge(var.secret_annotations, {
    "meta.helm.sh/release-name"      = var.helm_release_name
    "meta.helm.sh/release-namespace" = var.namespace
  })
}

resource "webhooktls_ca" "this" {
  count = var.ca == null ? 1 : 0

  key_algorithm     = var.key_algorithm
  rotation_triggers = var.ca_rotation_triggers

  key_storage      = local.key_storage
  secret_namespace = one(var.ca_secret[*].namespace)
  secret_name      = one(var.ca_secret[*].name)
  labels           = var.ca_secret == null ? null : var.secret_labels

  lifecycle {
    precondition {
      condition     = var.ca_secret != null || local.key_storage != "secret"
      error_message = "With key_storage = \"secret\" the module's own CA needs a Secret to live in: set ca_secret."
    }
  }
}

resource "webhooktls_certificate" "this" {
  ca_cert_pem        = one(concat(webhooktls_ca.this[*].cert_pem, var.ca[*].cert_pem))
  ca_private_key_pem = var.ca_secret == null ? one(concat(webhooktls_ca.this[*].private_key_pem, var.ca[*].private_key_pem)) : null
  key_storage        = local.key_storage

  dynamic "ca_secret" {
    for_each = var.ca_secret[*]

    content {
      namespace = ca_secret.value.namespace
      name      = ca_secret.value.name
    }
  }

  namespace        = var.namespace
  create_namespace = var.create_namespace
  service_name     = var.service_name
  secret_name      = var.secret_name
  existing_secret  = var.existing_secret
  labels           = local.secret_labels
  annotations      = local.secret_annotations

  keep_secret_on_destroy = var.keep_secret_on_destroy

  cluster_domain     = var.cluster_domain
  dns_names          = var.dns_names
  ip_addresses       = var.ip_addresses
  other_services     = var.other_services
  client_auth        = var.client_auth
  private_key_format = var.private_key_format
  bridge             = var.bridge
  key_algorithm      = var.key_algorithm
  validity           = var.validity
  renew_before       = var.renew_before
  ca_overlap         = var.ca_overlap
  rotation_triggers  = var.certificate_rotation_triggers

  dynamic "secret_keys" {
    for_each = var.secret_keys[*]

    content {
      cert     = secret_keys.value.cert
      key      = secret_keys.value.key
      ca       = secret_keys.value.ca
      combined = secret_keys.value.combined
    }
  }
}

# For an operator that reads its CA from a Secret of its own.
resource "webhooktls_ca_bundle" "secret" {
  count = var.ca_bundle_secret == null ? 0 : 1

  ca_bundle_pem = webhooktls_certificate.this.ca_bundle_pem

  target {
    kind      = "Secret"
    namespace = var.namespace
    name      = var.ca_bundle_secret.name
    key       = var.ca_bundle_secret.key
    labels    = var.secret_labels
  }
}

# A webhook with a wrong caBundle can reject its own release's upgrade, so what exists is repaired
# first. The watch then patches what the release creates or wipes, whether that succeeds or not.
resource "webhooktls_ca_bundle" "before_release" {
  count = var.patch_bundles ? 1 : 0

  ca_bundle_pem = webhooktls_certificate.this.ca_bundle_pem
  hosts         = webhooktls_certificate.this.hosts
  allow_missing = true
  keep_watching = true
  triggers      = var.release_inputs

  admission_policy = var.admission_policy

  service {
    namespace = var.namespace
    name      = var.service_name
  }

  timeouts {
    create = var.timeout
    update = var.timeout
  }
}

# This checks the targets once more. As it waits for the release, it also keeps the provider running until then.
resource "webhooktls_ca_bundle" "after_release" {
  count = var.patch_bundles ? 1 : 0

  ca_bundle_pem = webhooktls_certificate.this.ca_bundle_pem
  hosts         = webhooktls_certificate.this.hosts
  allow_missing = var.allow_missing
  triggers      = var.release

  # The two bundles share one policy. This one adds the CRDs that the release has brought.
  admission_policy = var.admission_policy

  service {
    namespace = var.namespace
    name      = var.service_name
  }

  timeouts {
    create = var.timeout
    update = var.timeout
  }

  depends_on = [webhooktls_ca_bundle.before_release]
}

resource "webhooktls_restart_trigger" "this" {
  count = var.restart ? 1 : 0

  revision      = webhooktls_certificate.this.revision
  allow_missing = var.allow_missing

  workload {
    namespace = var.namespace
    uses      = "Secret/${var.secret_name}"
  }

  dynamic "workload" {
    for_each = var.workloads

    content {
      namespace   = var.namespace
      api_version = workload.value.api_version
      kind        = workload.value.kind
      name        = workload.value.name
    }
  }

  timeouts {
    create = var.timeout
    update = var.timeout
  }

  depends_on = [webhooktls_ca_bundle.after_release, webhooktls_ca_bundle.secret, var.release]
}

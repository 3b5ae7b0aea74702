variables {
  namespace    = "default"
  service_name = "not-installed-yet"
  secret_name  = "not-installed-yet-tls"
  timeout      = "1m"
}

run "a_reloading_server_gets_no_restart" {
  command = plan

  variables {
    restart = false
  }

  assert {
    condition     = length(webhooktls_restart_trigger.this) == 0 && length(output.workloads) == 0
    error_message = "A restart is planned."
  }
}

run "allow_missing_fills_the_secret_ahead_of_the_install" {
  variables {
    allow_missing = true
    validity      = "30d"
    secret_keys   = { cert = "cert", key = "key" }
  }

  assert {
    condition     = length(output.targets) == 0 && length(output.workloads) == 0
    error_message = "Objects of another webhook were matched."
  }

  assert {
    condition     = timecmp(output.not_after, timeadd(timestamp(), "721h")) < 0
    error_message = "validity did not reach the certificate."
  }
}

run "an_operator_gets_the_bundle_in_a_secret_of_a_new_namespace" {
  variables {
    namespace         = "webhook-tls-operator"
    create_namespace  = true
    allow_missing     = true
    patch_bundles     = false
    ca_bundle_secret  = { name = "operator-ca" }
    helm_release_name = "operator"
    other_services    = ["metrics"]
    ip_addresses      = ["192.0.2.1"]
    workloads         = [{ kind = "Deployment", name = "operator" }]
  }

  assert {
    condition     = length(webhooktls_ca_bundle.before_release) + length(webhooktls_ca_bundle.after_release) == 0
    error_message = "caBundle would be patched."
  }

  assert {
    condition     = contains(webhooktls_ca_bundle.secret[0].matched, "Secret/${output.namespace}/operator-ca")
    error_message = "The bundle's Secret was not written."
  }

  assert {
    condition     = webhooktls_certificate.this.annotations["meta.helm.sh/release-name"] == "operator"
    error_message = "The Secret is not marked as the release's."
  }

  assert {
    condition     = length(setsubtract(["metrics.webhook-tls-operator.svc", "192.0.2.1"], webhooktls_certificate.this.hosts)) == 0
    error_message = "The further names did not reach the certificate."
  }
}

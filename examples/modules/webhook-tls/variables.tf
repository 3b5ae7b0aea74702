variable "namespace" {
  description = "The namespace of the Service, the Secret and the workloads. It must exist, unless create_namespace is set."
  type        = string
  nullable    = false
}

variable "service_name" {
  description = "The webhook's Service. Everything that calls it gets the CA bundle."
  type        = string
  nullable    = false
}

variable "secret_name" {
  description = "The Secret that holds the pair. Every workload that uses it is restarted for a new one."
  type        = string
  nullable    = false
}

variable "ca" {
  description = "A shared CA, such as a webhooktls_ca resource. Without it the module makes its own. With ca_secret it needs no private_key_pem."
  type = object({
    cert_pem        = string
    private_key_pem = optional(string)
  })
  default = null
}

variable "ca_secret" {
  description = "The Secret that holds the CA's key: that of a shared ca, or the one that the module's own CA is kept in. Its namespace must exist."
  type = object({
    namespace = string
    name      = string
  })
  default = null
}

variable "key_storage" {
  description = "Where the private keys live: state, or secret for only in their Secrets. By default secret if ca_secret is set, and otherwise state."
  type        = string
  default     = null
}

variable "release" {
  description = "Values that change when the webhook is installed or upgraded, such as a helm_release's revision. The second check of the targets and the restart wait for them, and a change repeats that check."
  type        = map(string)
  default     = null
}

variable "release_inputs" {
  description = "What goes into the release, such as its version and values. A change starts the watch on caBundle for that upgrade."
  type        = map(string)
  default     = null
}

variable "helm_release_name" {
  description = "Marks the Secret as this Helm release's, for a chart that renders it."
  type        = string
  default     = null
}

variable "create_namespace" {
  description = "Create the namespace if it is missing. It is never deleted."
  type        = bool
  default     = null
}

variable "ca_rotation_triggers" {
  description = "Any change rotates the module's own CA."
  type        = map(string)
  default     = null
}

variable "certificate_rotation_triggers" {
  description = "Any change issues a new certificate from the same CA."
  type        = map(string)
  default     = null
}

variable "key_algorithm" {
  description = "For the certificate and the module's own CA. ECDSA-P256 by default."
  type        = string
  default     = null
}

variable "validity" {
  description = "How long the certificate lasts. 730d by default."
  type        = string
  default     = null
}

variable "renew_before" {
  description = "How long before its end an apply renews the certificate. A third of its life by default."
  type        = string
  default     = null
}

variable "ca_overlap" {
  description = "How long a replaced CA stays trusted. By default, until the certificate it signed expires."
  type        = string
  default     = null
}

variable "cluster_domain" {
  description = "The cluster's DNS domain. cluster.local by default."
  type        = string
  default     = null
}

variable "dns_names" {
  description = "Names for the certificate beyond the Service's own."
  type        = set(string)
  default     = null
}

variable "ip_addresses" {
  description = "Addresses for the certificate, as for a webhook that is called by URL."
  type        = set(string)
  default     = null
}

variable "other_services" {
  description = "Further Services in the namespace that serve the same pair. By default, those that an adopted certificate was for."
  type        = set(string)
  default     = null
}

variable "client_auth" {
  description = "Whether the pair is a client certificate too. By default, only if an adopted one was."
  type        = bool
  default     = null
}

variable "private_key_format" {
  description = "PKCS8 or PKCS1. By default PKCS8, or the format of an adopted key."
  type        = string
  default     = null
}

variable "bridge" {
  description = "Set it to false for a server that takes exactly one certificate. A change of CA then takes two applies."
  type        = bool
  default     = null
}

variable "secret_keys" {
  description = "The keys of the Secret, where the server does not read tls.crt, tls.key and ca.crt."
  type = object({
    cert     = optional(string)
    key      = optional(string)
    ca       = optional(string)
    combined = optional(string)
  })
  default = null
}

variable "secret_labels" {
  description = "Labels on the Secret."
  type        = map(string)
  default     = null
}

variable "secret_annotations" {
  description = "Annotations on the Secret."
  type        = map(string)
  default     = null
}

variable "existing_secret" {
  description = "What to do with a Secret that is there already: adopt (the default), replace or fail."
  type        = string
  default     = null
}

variable "keep_secret_on_destroy" {
  description = "Leave the Secret on destroy, for pods that still mount it."
  type        = bool
  default     = false
  nullable    = false
}

variable "admission_policy" {
  description = "Have the API server fill in an empty caBundle itself, also between applies. The cluster must serve MutatingAdmissionPolicy."
  type        = bool
  default     = null
}

variable "patch_bundles" {
  description = "Whether to write caBundle. Turn it off where the operator does that itself."
  type        = bool
  default     = true
  nullable    = false
}

variable "ca_bundle_secret" {
  description = "A further Secret to keep the CA bundle in, for an operator that reads it from there. The key is ca.crt by default."
  type = object({
    name = string
    key  = optional(string)
  })
  default = null
}

variable "workloads" {
  description = "Further workloads to restart, such as those that read the Secret through the API."
  type = list(object({
    kind        = string
    name        = string
    api_version = optional(string)
  }))
  default  = []
  nullable = false
}

variable "restart" {
  description = "Whether to restart workloads for a new certificate. Turn it off for a server that reloads its pair."
  type        = bool
  default     = true
  nullable    = false
}

variable "allow_missing" {
  description = "Succeed when nothing calls the Service or uses the Secret yet, and leave them to a later apply. By default the apply waits for both."
  type        = bool
  default     = false
  nullable    = false
}

variable "timeout" {
  description = "How long to wait for the targets, and then for the rollout. 5m and 10m by default."
  type        = string
  default     = null
}

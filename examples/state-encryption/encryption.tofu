variable "passphrase" {
  type      = string
  sensitive = true
}

terraform {
  encryption {
    key_provider "pbkdf2" "this" {
      passphrase = var.passphrase
    }

    method "aes_gcm" "this" {
      keys = key_provider.pbkdf2.this
    }

    state {
      method   = method.aes_gcm.this
      enforced = true
    }

    plan {
      method   = method.aes_gcm.this
      enforced = true
    }
  }
}

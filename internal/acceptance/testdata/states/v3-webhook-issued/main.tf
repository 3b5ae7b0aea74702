terraform {
  required_providers {
    webhooktls = {
      source = "webhooktls/webhooktls"
    }
  }
}

provider "webhooktls" {

}





resource "webhooktls_certificate_request" "this" {
namespace = "stored-v3-webhook-issued"
service_name = "webhook"
secret_name = "webhook-tls"
rotation_triggers = { n = "1" }

}
resource "tls_locally_signed_cert" "this" {
cert_request_pem = webhooktls_certificate_request.this.csr_pem
ca_cert_pem = "-----BEGIN CERTIFICATE-----\nMIIBmzCCAUGgAwIBAgIUQELpCwf8Pmk5kQvRuwUVx8SGoAYwCgYIKoZIzj0EAwIw\nGzEZMBcGA1UEAxMQdGVzdC1jYS1LVVhXMkFGWDAgFw0yNjEyMzExMDU0MzdaGA8y\nMTI2MTIzMTExNTQzN1owGzEZMBcGA1UEAxMQdGVzdC1jYS1LVVhXMkFGWDBZMBMG\nByqGSM49AgEGCCqGSM49AwEHA0IABM7OIBWolGYA+U257MQXMnTGytiQQBQrtFMs\nXLH31rV3bjQFwVdhNRlCVLj8/4cQnqtCQ7hXbj+gbf+Jc1W8IoWjYTBfMA4GA1Ud\nDwEB/wQEAwIChDAdBgNVHSUEFjAUBggrBgEFBQcDAQYIKwYBBQUHAwIwDwYDVR0T\nAQH/BAUwAwEB/zAdBgNVHQ4EFgQUgPumv/6vcUgmGN44G84J2gp31ckwCgYIKoZI\nzj0EAwIDSAAwRQIhALBSpwmIbUM78qVLzbhUxoienUnqXnpOukN5r8SKPqZwAiBu\npxnOp8BIAdSN+ZMJMGD3C14hL7LbJpzieuNjFyNuuw==\n-----END CERTIFICATE-----\n"
ca_private_key_pem = "-----BEGIN EC PRIVATE KEY-----\nMHcCAQEEINhEz1fukElZPHNHkZcwys9Ggsyy5M4cAX5jg4JAo8c6oAoGCCqGSM49\nAwEHoUQDQgAEzs4gFaiUZgD5TbnsxBcydMbK2JBAFCu0UyxcsffWtXduNAXBV2E1\nGUJUuPz/hxCeq0JDuFduP6Bt/4lzVbwihQ==\n-----END EC PRIVATE KEY-----\n"
allowed_uses = ["digital_signature", "server_auth"]
validity_period_hours = 860000
}
resource "webhooktls_webhook" "this" {
namespace = "stored-v3-webhook-issued"
service_name = "webhook"
secret_name = "webhook-tls"
issued {
cert_pem = tls_locally_signed_cert.this.cert_pem
ca_pem = "-----BEGIN CERTIFICATE-----\nMIIBmzCCAUGgAwIBAgIUQELpCwf8Pmk5kQvRuwUVx8SGoAYwCgYIKoZIzj0EAwIw\nGzEZMBcGA1UEAxMQdGVzdC1jYS1LVVhXMkFGWDAgFw0yNjEyMzExMDU0MzdaGA8y\nMTI2MTIzMTExNTQzN1owGzEZMBcGA1UEAxMQdGVzdC1jYS1LVVhXMkFGWDBZMBMG\nByqGSM49AgEGCCqGSM49AwEHA0IABM7OIBWolGYA+U257MQXMnTGytiQQBQrtFMs\nXLH31rV3bjQFwVdhNRlCVLj8/4cQnqtCQ7hXbj+gbf+Jc1W8IoWjYTBfMA4GA1Ud\nDwEB/wQEAwIChDAdBgNVHSUEFjAUBggrBgEFBQcDAQYIKwYBBQUHAwIwDwYDVR0T\nAQH/BAUwAwEB/zAdBgNVHQ4EFgQUgPumv/6vcUgmGN44G84J2gp31ckwCgYIKoZI\nzj0EAwIDSAAwRQIhALBSpwmIbUM78qVLzbhUxoienUnqXnpOukN5r8SKPqZwAiBu\npxnOp8BIAdSN+ZMJMGD3C14hL7LbJpzieuNjFyNuuw==\n-----END CERTIFICATE-----\n"
}

}

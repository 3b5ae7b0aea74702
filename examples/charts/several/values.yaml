# The cluster of `make sandbox` runs no containers. On any other, name your server.
image: example.com/webhook:1
replicas: 2

# For each Deployment, its webhooks and their ports.
servers:
  admission: {policy: 8443, quota: 9443}
  audit: {audit: 8443}

secretNames:
  policy: policy-tls
  quota: quota-tls
  audit: audit-tls

# The cluster of `make sandbox` runs no containers. On any other, name your server.
image: example.com/webhook:1
replicas: 2
port: 8443
logLevel: info
podAnnotations: {}

tls:
  secretName: webhook-tls
  # true: generate a pair unless the Secret exists, and copy its ca.crt into caBundle.
  # false: mount a Secret that someone else fills.
  generate: false
  # PEM, for when generate is false. If it is empty, the caBundle key is left out.
  caBundle: ""
  # PEM, for when generate is false. If they are set, the chart renders the Secret from them and caBundle.
  cert: ""
  key: ""

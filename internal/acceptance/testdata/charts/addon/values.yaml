# "mounted": the chart only mounts RELEASE-tls. "rendered": it also renders it, empty.
# "looked-up": it fails unless the Secret exists, and copies its ca.crt into caBundle.
secret: mounted

# Optional, beside either set: lets plan and apply ask the webhook's pods which certificate they serve.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: webhooktls-probe
  namespace: policy
rules:
  - apiGroups: [""]
    resources: [services]
    resourceNames: [webhook]
    verbs: [get]
  # A WebSocket needs get, and SPDY needs create. From Kubernetes 1.35 a WebSocket needs both.
  - apiGroups: [""]
    resources: [pods/portforward]
    verbs: [get, create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: webhooktls-probe
  namespace: policy
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: webhooktls-probe}
subjects:
  - {kind: User, name: terraform-plan}
  - {kind: User, name: terraform-apply}

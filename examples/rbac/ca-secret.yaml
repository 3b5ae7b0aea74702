# Optional, beside the discovery set: for a webhooktls_webhook with key_storage = "secret",
# whose own CA lives in the Secret SECRET_NAME-ca. Whoever may read that can sign as the CA.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: webhooktls-ca-secret-plan
  namespace: policy
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [webhook-tls-ca]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: webhooktls-ca-secret-plan
  namespace: policy
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: webhooktls-ca-secret-plan}
subjects:
  - {kind: User, name: terraform-plan}
  - {kind: User, name: terraform-apply}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: webhooktls-ca-secret-apply
  namespace: policy
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [webhook-tls-ca]
    verbs: [patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: webhooktls-ca-secret-apply
  namespace: policy
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: webhooktls-ca-secret-apply}
subjects:
  - {kind: User, name: terraform-apply}

# Writing, in addition to named-plan.yaml.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: policy-webhooktls-named-apply
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [policy]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: policy-webhooktls-named-apply
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: policy-webhooktls-named-apply}
subjects:
  - {kind: User, name: terraform-apply}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: webhooktls-named-apply
  namespace: policy
rules:
  # RBAC cannot limit create to a name.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [secrets]
    # The second name is only for a webhooktls_certificate_request.
    resourceNames: [webhook-tls, webhook-tls-request]
    verbs: [patch, delete]
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [webhook]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: webhooktls-named-apply
  namespace: policy
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: webhooktls-named-apply}
subjects:
  - {kind: User, name: terraform-apply}

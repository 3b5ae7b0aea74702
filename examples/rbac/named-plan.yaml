# Reading, where the configuration names its target and its workload.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: policy-webhooktls-named-plan
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [policy]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: policy-webhooktls-named-plan
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: policy-webhooktls-named-plan}
subjects:
  - {kind: User, name: terraform-plan}
  - {kind: User, name: terraform-apply}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: webhooktls-named-plan
  namespace: policy
rules:
  - apiGroups: [""]
    resources: [secrets]
    # The second name is only for a webhooktls_certificate_request.
    resourceNames: [webhook-tls, webhook-tls-request]
    verbs: [get]
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [webhook]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: webhooktls-named-plan
  namespace: policy
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: webhooktls-named-plan}
subjects:
  - {kind: User, name: terraform-plan}
  - {kind: User, name: terraform-apply}

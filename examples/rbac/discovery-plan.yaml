# Reading, with discovery by service and uses, a ConfigMap target and webhooktls_health.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: policy-webhooktls-discovery-plan
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    verbs: [list]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [list]
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: policy-webhooktls-discovery-plan
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: policy-webhooktls-discovery-plan}
subjects:
  - {kind: User, name: terraform-plan}
  - {kind: User, name: terraform-apply}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: webhooktls-discovery-plan
  namespace: policy
rules:
  - apiGroups: [""]
    resources: [secrets]
    # The second name is only for a webhooktls_certificate_request.
    resourceNames: [webhook-tls, webhook-tls-request]
    verbs: [get]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [webhook-ca]
    verbs: [get]
  - apiGroups: [""]
    resources: [services]
    resourceNames: [webhook]
    verbs: [get]
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: webhooktls-discovery-plan
  namespace: policy
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: webhooktls-discovery-plan}
subjects:
  - {kind: User, name: terraform-plan}
  - {kind: User, name: terraform-apply}

# Writing, in addition to discovery-plan.yaml.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: policy-webhooktls-discovery-apply
rules:
  # With watch, keep_watching and the module patch a caller at once. Without it they wait for their next poll.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    verbs: [patch, watch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [patch, watch]
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    verbs: [patch, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: policy-webhooktls-discovery-apply
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: policy-webhooktls-discovery-apply}
subjects:
  - {kind: User, name: terraform-apply}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: webhooktls-discovery-apply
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
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [webhook-ca]
    verbs: [patch, delete, list, watch]
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: webhooktls-discovery-apply
  namespace: policy
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: webhooktls-discovery-apply}
subjects:
  - {kind: User, name: terraform-apply}

# Optional, beside either set: for admission_policy. The policy and its binding are named webhooktls.NAMESPACE.SERVICE.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: policy-webhooktls-admission-policy-plan
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingadmissionpolicies, mutatingadmissionpolicybindings]
    resourceNames: [webhooktls.policy.webhook]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: policy-webhooktls-admission-policy-plan
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: policy-webhooktls-admission-policy-plan}
subjects:
  - {kind: User, name: terraform-plan}
  - {kind: User, name: terraform-apply}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: policy-webhooktls-admission-policy-apply
rules:
  # Whoever may write a policy, under any name, can change any object that is written to the cluster.
  # Give this role only to a user whom you would trust as the cluster's administrator.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingadmissionpolicies, mutatingadmissionpolicybindings]
    resourceNames: [webhooktls.policy.webhook]
    verbs: [patch, delete]
  # RBAC cannot limit create to a name.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingadmissionpolicies, mutatingadmissionpolicybindings]
    verbs: [create]
  # The provider sends only dry runs, to see when the policy is in effect. RBAC cannot limit a verb to those.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: policy-webhooktls-admission-policy-apply
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: policy-webhooktls-admission-policy-apply}
subjects:
  - {kind: User, name: terraform-apply}

# The webhook that main.tf gives TLS: `kubectl apply -f webhook.yaml` comes first.
# It has no Secret and no caBundle, so its pods wait and its admissions fail.
apiVersion: v1
kind: Namespace
metadata:
  name: policy
---
apiVersion: v1
kind: Service
metadata:
  name: webhook
  namespace: policy
spec:
  selector:
    app: webhook
  ports:
    - name: https
      port: 8443
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: webhook
  namespace: policy
spec:
  replicas: 2
  selector:
    matchLabels:
      app: webhook
  template:
    metadata:
      labels:
        app: webhook
    spec:
      # A token's mount needs the ConfigMap kube-root-ca.crt, which this webhook refuses until its pods run.
      automountServiceAccountToken: false
      containers:
        - name: server
          # The local cluster pulls no images. On any other, put your own here.
          image: example.com/policy-webhook:1.0
          ports:
            - containerPort: 8443
          # Without this, a new pod gets requests before its server listens.
          readinessProbe:
            tcpSocket:
              port: 8443
            periodSeconds: 2
          # Serve on until the Service has dropped this pod, or any rollout fails a few admissions.
          # For an image with no sleep program, Kubernetes 1.30 and later take `sleep: {seconds: 5}` in place of exec.
          lifecycle:
            preStop:
              exec:
                command: [sleep, "5"]
          volumeMounts:
            - name: tls
              mountPath: /tls
              readOnly: true
      volumes:
        - name: tls
          secret:
            secretName: webhook-tls
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: policy
webhooks:
  - name: configmaps.policy.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    # No caBundle key, not even an empty one: applying this again would overwrite the provider's.
    clientConfig:
      service:
        namespace: policy
        name: webhook
        path: /validate
        port: 8443
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: policy
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [configmaps]

package testcluster

// Annotations on a pod stand in for what its image would do.
const (
	// HotReloadAnnotation, set to "true", makes a server follow its Secret. Others load their pair once.
	HotReloadAnnotation = "testcluster/hot-reload"
	// SecretAnnotation names the Secret that has the server's pair. If the pod does not mount it, the
	// server reads it through the API. Without it the server takes the first pair among its mounts.
	SecretAnnotation = "testcluster/secret"
	// KeysAnnotation names the Secret's certificate and key, and optionally its CA, as "server.pem,server-key.pem,ca.pem".
	// Without it a server tries tls.crt, tls.key and ca.crt, then cert, key and ca.
	KeysAnnotation = "testcluster/keys"
	// PortsAnnotation lists the ports on which a server listens, as "8443,9443", in place of
	// those that its containers declare. With "none" the pod is no TLS server, and needs no pair.
	PortsAnnotation = "testcluster/ports"
	// ListenersAnnotation lists where a server answers with something other than its pair, separated by commas.
	// With "8443=metrics-tls" that port has the pair of another Secret, with "9443/second.example.svc=second-tls"
	// only clients that ask for that name get it, and "8080=HTTP" is a port without TLS. These Secrets are loaded
	// once. One that the pod does not mount stands for a certificate that a container makes for itself.
	ListenersAnnotation = "testcluster/listeners"
	// StrictAnnotation lists modes such as [OneCertificate], separated by commas. A server whose Secret
	// breaks one cannot start. A reloading server crashes, and starts again once the Secret is mended.
	StrictAnnotation = "testcluster/strict"
	// OwnRotationAnnotation makes a reloading server manage its Secret, and gives the DNS name of its leaf.
	// It writes a new CA, ca.key and pair as soon as the first CA in ca.crt does not match a ca.key in
	// the Secret, or did not issue a valid leaf for that name. It patches no caBundle.
	OwnRotationAnnotation = "testcluster/own-rotation"
	// ReadyAfterAnnotation is the Go duration from a pod's start until it is ready.
	ReadyAfterAnnotation = "testcluster/ready-after"
)

// PlainHTTP takes the place of a Secret's name in [ListenersAnnotation].
const PlainHTTP = "HTTP"

// Modes for [StrictAnnotation].
const (
	// OneCertificate refuses a chain: tls.crt holds the leaf alone.
	OneCertificate = "one-certificate"
	// FirstCA reads only the first CA in ca.crt, which must verify the chain.
	FirstCA = "first-ca"
	// PKCS1Key takes an RSA key in PKCS#1 form or an ECDSA key in SEC1 form, and no PKCS#8.
	PKCS1Key = "pkcs1-key"
	// MutualTLS also uses the pair as a client certificate, which ca.crt must verify for that use.
	MutualTLS = "mutual-tls"
	// DemandsClientCertificate ends a handshake through a port-forward, after showing its own chain,
	// unless the client has a certificate. It speaks TLS 1.2, where the client's handshake fails too.
	DemandsClientCertificate = "demands-client-certificate"
)

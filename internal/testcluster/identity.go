package testcluster

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/testcert"
)

// Identity is a user, who can log in with a bearer token or a client certificate.
type Identity struct {
	Name            string
	Token           string
	CertPEM, KeyPEM string
	// Kubeconfig is the path of a file that holds the cluster and Token.
	Kubeconfig string

	cluster *Cluster
	groups  []string
}

// NewAdmin makes a user who may do anything. A name of its own separates its requests in the audit log.
func (c *Cluster) NewAdmin(name string) (*Identity, error) {
	return c.NewIdentity(name, "system:masters")
}

// NewIdentity makes a user who has no rights until they are granted.
func (c *Cluster) NewIdentity(name string, groups ...string) (*Identity, error) {
	pair, err := c.ca.Issue(testcert.Options{CommonName: name, Organizations: groups})
	if err != nil {
		return nil, err
	}
	file := "kubeconfig-" + rand.Text()[:10]
	id := &Identity{Name: name, CertPEM: pair.CertPEM, KeyPEM: pair.KeyPEM, Kubeconfig: c.path(file), cluster: c, groups: groups}
	id.Token = id.NewToken(365 * 24 * time.Hour)
	return id, c.writeFile(file, Kubeconfig(c.Host, c.CAPEM, id.Token))
}

// Kubeconfig returns the text of a kubeconfig whose cluster, user and context are all named "test".
func Kubeconfig(host, caPEM, token string) string {
	return fmt.Sprintf(`apiVersion: v1
kind: Config
current-context: test
clusters:
  - name: test
    cluster:
      server: %q
      certificate-authority-data: %q
users:
  - name: test
    user:
      token: %q
contexts:
  - name: test
    context:
      cluster: test
      user: test
`, host, base64.StdEncoding.EncodeToString([]byte(caPEM)), token)
}

// NewToken returns another token for this user. The API server remembers a good
// token for ten seconds, so it may accept one for that long after its lifetime.
func (id *Identity) NewToken(lifetime time.Duration) string {
	token := rand.Text()
	id.cluster.tokens.put(token, tokenGrant{
		user:    authenticationv1.UserInfo{Username: id.Name, Groups: id.groups},
		expires: time.Now().Add(lifetime),
	})
	return token
}

// RevokeToken returns once the API server refuses token, which takes up to ten seconds.
func (c *Cluster) RevokeToken(ctx context.Context, token string) error {
	c.tokens.put(token, tokenGrant{})
	return c.eventually(ctx, func() error {
		review := &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token}}
		if err := c.Create(ctx, review); err != nil || !review.Status.Authenticated {
			return err
		}
		return errors.New("the API server still accepts the token")
	})
}

// Grant gives the user rights in a namespace, or everywhere if namespace is
// empty, and returns once they are in force.
func (id *Identity) Grant(ctx context.Context, namespace string, rules ...rbacv1.PolicyRule) error {
	meta := metav1.ObjectMeta{Namespace: namespace, Name: "grant-" + strings.ToLower(rand.Text()[:10])}
	subjects := []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: id.Name}}
	objects := []Object{
		&rbacv1.Role{ObjectMeta: meta, Rules: rules},
		&rbacv1.RoleBinding{ObjectMeta: meta, Subjects: subjects, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: meta.Name}},
	}
	if namespace == "" {
		objects = []Object{
			&rbacv1.ClusterRole{ObjectMeta: meta, Rules: rules},
			&rbacv1.ClusterRoleBinding{ObjectMeta: meta, Subjects: subjects, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: meta.Name}},
		}
	}
	if err := id.cluster.Create(ctx, objects...); err != nil {
		return err
	}
	return id.AwaitRights(ctx, namespace, rules...)
}

// AwaitRights waits until the authorizer has seen a binding that gives the user these rules.
func (id *Identity) AwaitRights(ctx context.Context, namespace string, rules ...rbacv1.PolicyRule) error {
	for _, rule := range rules {
		resource, subresource, _ := strings.Cut(first(rule.Resources), "/")
		access := &authorizationv1.ResourceAttributes{
			Namespace: namespace, Verb: first(rule.Verbs), Group: first(rule.APIGroups),
			Resource: resource, Subresource: subresource, Name: first(rule.ResourceNames),
		}
		err := id.cluster.eventually(ctx, func() error {
			review := &authorizationv1.SubjectAccessReview{
				Spec: authorizationv1.SubjectAccessReviewSpec{User: id.Name, Groups: id.groups, ResourceAttributes: access},
			}
			if err := id.cluster.Create(ctx, review); err != nil || review.Status.Allowed {
				return err
			}
			return fmt.Errorf("%s may not %s %s", id.Name, access.Verb, resource)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func first(values []string) string {
	if len(values) == 0 {
		return ""
	}
	return values[0]
}

const tokenReviewerFile = "token-reviewer.yaml"

// tokenStore answers the API server's token reviews. A static token file would
// be read only once, and a service account's token lasts ten minutes at least.
type tokenStore struct {
	mu     sync.Mutex
	grants map[string]tokenGrant
}

type tokenGrant struct {
	user    authenticationv1.UserInfo
	expires time.Time
}

func (s *tokenStore) put(token string, grant tokenGrant) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.grants == nil {
		s.grants = map[string]tokenGrant{}
	}
	s.grants[token] = grant
}

func (s *tokenStore) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var review authenticationv1.TokenReview
	if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	s.mu.Lock()
	grant := s.grants[review.Spec.Token]
	s.mu.Unlock()
	review.Status = authenticationv1.TokenReviewStatus{Authenticated: time.Now().Before(grant.expires), User: grant.user}
	reply(w, review)
}

func (c *Cluster) startTokenReviewer(ctx context.Context) error {
	l, err := listen(ctx, c.address.String(), 0)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: &c.tokens, ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(l) }()
	c.onStop(func() { _ = server.Close() })
	return c.writeFile(tokenReviewerFile, Kubeconfig("http://"+l.Addr().String(), "", ""))
}

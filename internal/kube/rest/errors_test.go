package rest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"
)

func TestADenialIsNoDeletionConflictOrMissingPermission(t *testing.T) {
	for _, message := range []string{
		`admission webhook "a.example" denied the request: no`,
		`secrets "tls" is forbidden: ValidatingAdmissionPolicy 'a.example' with binding 'b' denied request: no`,
		`secrets "tls" is forbidden: policy 'a.example' with binding 'b' denied request: no`,
		`secrets "tls" is forbidden: policy "a.example" denied request: no`,
	} {
		for _, code := range []int{403, 404, 409, 422} {
			synctest.Test(t, func(t *testing.T) {
				server := &scriptedServer{answer: always(code, message)}
				client := clientOver(server, 0)
				err := client.RetryOnConflict(t.Context(), func() error { return writeSecret(t.Context(), client, MergePatch) })
				expectErrorSays(t, err, "a.example denied the request")
				if _, missing := MissingPermission(err); missing || IsNotFound(err) || IsInvalid(err) || server.requests.Load() != 1 {
					t.Errorf("a denial with %d was taken for its code, in %d requests: %v", code, server.requests.Load(), err)
				}
			})
		}
	}
}

func TestAWriteToAnObjectThatChangedOrWentIsTriedAgain(t *testing.T) {
	for _, code := range []int{404, 409} {
		synctest.Test(t, func(t *testing.T) {
			client := clientOver(&scriptedServer{answer: func(n int, _ *http.Request) (*http.Response, error) {
				if n == 1 {
					return statusReply(code, "")
				}
				return rawReply(200, "{}")
			}}, 0)
			if err := client.RetryOnConflict(t.Context(), func() error { return writeSecret(t.Context(), client, MergePatch) }); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestARefusalNamesThePermission(t *testing.T) {
	client := clientOver(&scriptedServer{answer: always(403, "")}, 0)
	deployments := Resource{Kind: "Deployment", APIVersion: "apps/v1", Plural: "deployments"}
	for want, request := range map[string]Request{
		"get secrets in namespace policy": {Verb: "get", Resource: secrets, Namespace: "policy", Name: "tls"},
		"list deployments.apps":           {Verb: "list", Resource: deployments},
	} {
		got, ok := MissingPermission(fmt.Errorf("wrapped: %w", client.Do(t.Context(), request)))
		if !ok || got.String() != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestOnlyAuthorizationRefusesForAMissingPermission(t *testing.T) {
	for body, want := range map[string]struct {
		reason  Reason
		missing bool
	}{
		`{"kind":"Status","message":"User \"me\" cannot create"}`:       {Forbidden, true},
		`{"kind":"Status","message":"exceeded quota: small"}`:           {Forbidden, false},
		`{"kind":"Status","message":"namespace a is being terminated"}`: {Forbidden, false},
		`{"message":"your address is not allowed"}`:                     {NotAPIServer, false},
		`<html>Forbidden</html>`:                                        {NotAPIServer, false},
	} {
		server := &scriptedServer{answer: func(int, *http.Request) (*http.Response, error) { return rawReply(403, body) }}
		client := clientOver(server, 0)
		err := writeSecret(t.Context(), client, Create)
		if _, missing := MissingPermission(err); missing != want.missing || !hasReason(err, want.reason) {
			t.Errorf("%s: a missing permission: %t, in %v", body, missing, err)
		}
		_, err = getSecret(t.Context(), client)
		if _, missing := MissingPermission(err); missing && want.reason == NotAPIServer {
			t.Errorf("%s: a read lacks a permission: %v", body, err)
		}
	}
}

func TestAnErrorHoldsNoSecretDataAndNoToken(t *testing.T) {
	const token, data = "hunter2", "c2VjcmV0"
	gateway := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		message := "refused " + r.Header.Get("Authorization")
		if r.Method == http.MethodPatch {
			message = "invalid value " + data
		}
		w.WriteHeader(http.StatusUnprocessableEntity)
		fmt.Fprintf(w, `{"kind":"Status","message":%q}`, message)
	}))
	defer gateway.Close()
	client, err := NewClient(Connection{Host: gateway.URL, Insecure: true, Token: token}, "test", 0)
	if err != nil {
		t.Fatal(err)
	}
	_, read := getSecret(t.Context(), client)
	expectErrorSays(t, read, "refused Bearer [credential]")
	for _, err := range []error{read, Write(t.Context(), client, MergePatch, secrets, "policy", "tls", data)} {
		expectErrorSays(t, err, "422")
		if all := fmt.Sprintf("%v %#v", err, err); strings.Contains(all, token) || strings.Contains(all, data) {
			t.Errorf("the error holds too much: %s", all)
		}
	}
}

func TestARefusalThatIsCutShortIsNotJudgedByItsCode(t *testing.T) {
	for _, code := range []int{403, 404, 409} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			client := clientOver(&scriptedServer{answer: func(int, *http.Request) (*http.Response, error) {
				return &http.Response{StatusCode: code, Body: io.NopCloser(iotest.ErrReader(context.DeadlineExceeded))}, nil
			}}, 0)
			if _, err := getSecret(ctx, client); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("with %d: %v, want a timeout", code, err)
			}
		})
	}
}

package provider

import (
	"errors"
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/engine"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/kube"
	"github.com/webhooktls/terraform-provider-webhooktls/internal/pki"
)

// declarations returns the package-level constants and types in a folder, apart from its tests.
func declarations(t *testing.T, folder string) (specs []ast.Spec) {
	t.Helper()
	names, err := filepath.Glob(filepath.Join(folder, "*.go"))
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range slices.DeleteFunc(names, func(name string) bool { return strings.HasSuffix(name, "_test.go") }) {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
		for _, decl := range file.Decls {
			if group, ok := decl.(*ast.GenDecl); ok && (group.Tok == token.CONST || group.Tok == token.TYPE) {
				specs = append(specs, group.Specs...)
			}
		}
	}
	return specs
}

// engineCodes maps each of the engine's codes to its constant's name.
func engineCodes(t *testing.T) map[engine.Code]string {
	t.Helper()
	codes := map[engine.Code]string{}
	for _, spec := range declarations(t, "../engine") {
		constant, ok := spec.(*ast.ValueSpec)
		if !ok {
			continue
		}
		if kind, ok := constant.Type.(*ast.Ident); !ok || kind.Name != "Code" {
			continue
		}
		for i, name := range constant.Names {
			literal, ok := constant.Values[i].(*ast.BasicLit)
			if !ok {
				t.Fatalf("engine.%s is not a literal", name)
			}
			text, _ := strconv.Unquote(literal.Value)
			if other := codes[engine.Code(text)]; other != "" {
				t.Errorf("engine.%s and engine.%s are both %q", name, other, text)
			}
			codes[engine.Code(text)] = name.Name
		}
	}
	return codes
}

// fullFinding has every field set.
func fullFinding(t *testing.T, code engine.Code) finding {
	t.Helper()
	at, secret := time.Date(2030, time.March, 1, 0, 0, 0, 0, time.UTC), kube.SecretRef("policy", "tls")
	ca, err := pki.NewCA("test", pki.ECDSAP256, time.Hour, at)
	if err != nil {
		t.Fatal(err)
	}
	return finding{
		Code: code, Object: secret, Entry: "entry", Other: secret, Host: "host", Names: []string{"a", "b", "c"}, At: at,
		Permission: kube.Permission{Verb: "list"},
		Causes:     []finding{{Code: engine.SecretMissing, Object: secret}},
		Certs:      ca.Chain(), Limit: time.Minute, Err: errors.New("a fault"),
		Query:    kube.WorkloadQuery{Kind: "Deployment", Namespace: "policy"},
		Rollout:  kube.Progress{Downtime: kube.Recreate},
		Obstacle: kube.Obstacle{Refusal: "a refusal", Unready: &kube.Pod{Ref: secret}},
		Targets:  []engine.Target{{Kind: kube.CallerKinds()[0]}},
	}
}

func TestEveryCodeOfTheEngineIsPutIntoWords(t *testing.T) {
	unfilled := regexp.MustCompile(`\{\w+\}|%!|\.\.$`)
	codes := engineCodes(t)
	for code, name := range codes {
		t.Run(name, func(t *testing.T) {
			if wordings[code].say == nil {
				t.Fatal("it has no wording")
			}
			var diags diag.Diagnostics
			f := fullFinding(t, code)
			failed(&diags, "Cannot do it", &engine.Error{Finding: f})
			if text := diags[0].Summary() + ": " + diags[0].Detail(); sentence(f) == "" || unfilled.MatchString(text) {
				t.Errorf("it reads %q", text)
			}
		})
	}
	for code := range wordings {
		if codes[code] == "" {
			t.Errorf("%q has a wording, and was not found among the engine's constants", code)
		}
	}
}

func TestBracesInAUsersTextStayText(t *testing.T) {
	f := fullFinding(t, engine.LabelAltered)
	f.Names = []string{"{host}", "{none}"}
	if got := sentence(f); !strings.HasSuffix(got, "{host}, {none}") {
		t.Errorf("it reads %q", got)
	}
}

package acceptance

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/webhooktls/terraform-provider-webhooktls/internal/testcluster/programs"
)

// The charts are not in the checkout, so this only validates. As modules of
// one configuration, all the recipes cost one init and one validate.
func TestRecipesAreValidAndInTheGuide(t *testing.T) {
	t.Parallel()
	e := newExample(t, ".")
	root, err := programs.Root()
	e.check(err)
	guide, err := os.ReadFile(filepath.Join(root, "templates", "guides", "recipes.md.tmpl"))
	e.check(err)
	recipes, err := filepath.Glob(filepath.Join(e.root, "recipes", "*", "main.tf"))
	e.check(err)
	if len(recipes) == 0 {
		t.Fatal("examples/recipes has no recipe")
	}

	var calls strings.Builder
	for _, recipe := range recipes {
		name := filepath.Base(filepath.Dir(recipe))
		e.expectContains(string(guide), "| `"+name+"` |")
		calls.WriteString(`module "` + name + `" { source = "./recipes/` + name + "\" }\n")
	}
	e.check(e.workspace.WriteFile("recipes.tf", calls.String()))

	e.expectLacks(e.run("validate", "-no-color").Text(), "Warning")
}

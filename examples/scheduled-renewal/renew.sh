#!/bin/sh
# Usage: renew.sh [PLAN OPTION]...
# Plans in the current folder, and applies that plan only if it touches nothing but webhooktls_* resources
# and removes none. Otherwise it changes nothing, and exits with 1. It needs jq. TERRAFORM=tofu runs OpenTofu.
# REPLACE_TYPES lists further resource types that it may create, update and replace, such as an issuer's signer:
#   REPLACE_TYPES="vault_pki_secret_backend_sign tls_locally_signed_cert" sh renew.sh
set -eu

terraform=${TERRAFORM:-terraform}
# A saved plan holds private keys.
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 1' HUP INT TERM

status=0
"$terraform" plan -input=false -no-color -detailed-exitcode -out="$work/plan" "$@" || status=$?
case $status in
0) exit 0 ;;
2) ;;
*) exit 1 ;;
esac

"$terraform" show -json "$work/plan" >"$work/plan.json"
refused=$(jq -r --arg types "${REPLACE_TYPES:-}" '
	[$types | splits("[,[:space:]]+")] as $replaceable
	| (.resource_changes[]?
		| (.change.actions - ["no-op", "read"]
			+ (if .change.importing then ["import"] else [] end)
			+ (if .previous_address then ["move"] else [] end)) as $actions
		| (if .type | startswith("webhooktls_") then ["create", "update"]
			elif .type | IN($replaceable[]) | not then []
			elif $actions | index("create") then ["create", "delete"]
			else ["update"] end) as $allowed
		| select($actions - $allowed != [])
		| "  \(.address): \($actions | join(", "))"),
	(.action_invocations[]? | "  \(.address): invoke")
' "$work/plan.json")

if [ -n "$refused" ]; then
	printf '%s\n' "Nothing was applied, because the plan does more than renew and repair:" "$refused" \
		"Review the plan, and apply it by hand. No certificate is renewed until then." >&2
	exit 1
fi
"$terraform" apply -input=false -no-color "$work/plan"

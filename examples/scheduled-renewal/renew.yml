# Copy this into .github/workflows, and renew.sh into the folder of your configuration.
name: renew webhook certificates

on:
  schedule:
    - cron: "23 9 * * 1-4"
  workflow_dispatch:

permissions:
  contents: read

# Give your other workflows that apply this configuration the same group.
concurrency:
  group: terraform

jobs:
  renew:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    defaults:
      run:
        working-directory: terraform
    steps:
      - uses: actions/checkout@v4
      - uses: hashicorp/setup-terraform@v3
        with:
          # The wrapper hides the exit code of a plan, and copies what Terraform prints into the step's outputs.
          terraform_wrapper: false
      # Add the credentials of your state's backend too.
      - name: Write the kubeconfig
        env:
          CONTENT: ${{ secrets.KUBECONFIG }}
        run: |
          umask 077
          printf '%s\n' "$CONTENT" >"$RUNNER_TEMP/kubeconfig"
          echo "KUBE_CONFIG_PATH=$RUNNER_TEMP/kubeconfig" >>"$GITHUB_ENV"
      - run: terraform init -input=false
      - run: sh renew.sh -lock-timeout=10m
        env:
          # If your own issuer signs, name its resource type, such as vault_pki_secret_backend_sign.
          REPLACE_TYPES: ""

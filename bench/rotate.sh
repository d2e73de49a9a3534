#!/usr/bin/env bash
# The baseline that an operator would write: rotate.sh VAULT OBJECT, with VAULT_URL and VAULT_TOKEN set.
# It lists the classes once, looks only into the namespaces that matter, and restarts with one call for each class.
set -euo pipefail
vault=$1 object=$2

value=$(curl --silent --fail --max-time 30 --header "Authorization: Bearer $VAULT_TOKEN" \
  "$VAULT_URL/secrets/$object?api-version=7.4" | jq --raw-output '.value | @base64')

kubectl get secretproviderclasses --all-namespaces --output json |
  jq --raw-output --arg vault "$vault" --arg object "$object" '
    .items[] | select(.spec.parameters.keyvaultName == $vault) | .metadata as $class
    | .spec.secretObjects[]? | .secretName as $secret | .data[] | select(.objectName == $object)
    | [$class.namespace, $class.name, $secret, .key] | @tsv' |
  while read -r namespace class secret key; do
    kubectl --namespace "$namespace" patch secret "$secret" --type merge --patch "{\"data\":{\"$key\":\"$value\"}}"
    kubectl --namespace "$namespace" get deployments,statefulsets,daemonsets --output json |
      jq --raw-output --arg class "$class" --arg secret "$secret" '
        .items[] | select(.spec.template.spec | any(.. | objects;
          .secretProviderClass == $class or .secretName == $secret or (.secretKeyRef // .secretRef).name == $secret))
        | "\(.kind)/\(.metadata.name)"' |
      xargs --no-run-if-empty kubectl --namespace "$namespace" rollout restart
  done

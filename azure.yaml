name: keyvault-reconciler

services:
  reconciler:
    project: .
    host: function
    language: python

# Event Grid refuses a function that does not exist yet. So the first provisioning leaves the event
# subscriptions out, and it is repeated, with them, once the code is there.
hooks:
  postdeploy:
    posix:
      shell: sh
      run: |
        set -e
        export KV_RECONCILER_CODE_DEPLOYED=true
        azd env set KV_RECONCILER_CODE_DEPLOYED true
        azd provision --no-prompt
    windows:
      shell: pwsh
      run: |
        $env:KV_RECONCILER_CODE_DEPLOYED = 'true'
        azd env set KV_RECONCILER_CODE_DEPLOYED true
        azd provision --no-prompt
        exit $LASTEXITCODE
  postdown:
    posix:
      shell: sh
      run: azd env set KV_RECONCILER_CODE_DEPLOYED false
    windows:
      shell: pwsh
      run: azd env set KV_RECONCILER_CODE_DEPLOYED false

metadata description = 'Lets one system topic write dead letters and, if it delivers there, add to the event queue.'

param storageName string
param deadLetterContainer string
param eventQueue string
param sendsToQueue bool
param principalId string

var roles = loadJsonContent('../roles.json')

resource container 'Microsoft.Storage/storageAccounts/blobServices/containers@2023-01-01' existing = {
  name: '${storageName}/default/${deadLetterContainer}'
}

resource queue 'Microsoft.Storage/storageAccounts/queueServices/queues@2023-01-01' existing = {
  name: '${storageName}/default/${eventQueue}'
}

// Never the whole account: it also holds the app's code and keys, and the topic belongs to the vault's owners.
resource deadLetterWriter 'Microsoft.Authorization/roleAssignments@2022-04-01' = {
  scope: container
  name: guid(container.id, principalId, roles.storageBlobDataContributor)
  properties: {
    roleDefinitionId: subscriptionResourceId('Microsoft.Authorization/roleDefinitions', roles.storageBlobDataContributor)
    principalId: principalId
    principalType: 'ServicePrincipal'
  }
}

resource sender 'Microsoft.Authorization/roleAssignments@2022-04-01' = if (sendsToQueue) {
  scope: queue
  name: guid(queue.id, principalId, roles.storageQueueDataMessageSender)
  properties: {
    roleDefinitionId: subscriptionResourceId('Microsoft.Authorization/roleDefinitions', roles.storageQueueDataMessageSender)
    principalId: principalId
    principalType: 'ServicePrincipal'
  }
}

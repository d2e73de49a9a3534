metadata description = 'Lets the reconciler ask for one cluster\'s address. Its rights inside come from `kv-reconciler manifests`.'

param clusterName string
param principalId string

var roles = loadJsonContent('../roles.json')

resource cluster 'Microsoft.ContainerService/managedClusters@2024-02-01' existing = {
  name: clusterName
}

resource clusterUser 'Microsoft.Authorization/roleAssignments@2022-04-01' = {
  scope: cluster
  name: guid(toLower(cluster.id), principalId, roles.aksClusterUser)
  properties: {
    roleDefinitionId: subscriptionResourceId('Microsoft.Authorization/roleDefinitions', roles.aksClusterUser)
    principalId: principalId
    principalType: 'ServicePrincipal'
  }
}

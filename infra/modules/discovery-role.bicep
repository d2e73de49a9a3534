metadata description = 'Lets the reconciler list a resource group\'s clusters, and ask for their addresses.'

param principalId string

var roles = loadJsonContent('../roles.json')

resource clusterUser 'Microsoft.Authorization/roleAssignments@2022-04-01' = {
  name: guid(toLower(resourceGroup().id), principalId, roles.aksClusterUser)
  properties: {
    roleDefinitionId: subscriptionResourceId('Microsoft.Authorization/roleDefinitions', roles.aksClusterUser)
    principalId: principalId
    principalType: 'ServicePrincipal'
  }
}

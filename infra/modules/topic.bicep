metadata description = 'A vault\'s system topic. Azure allows one, in the vault\'s own resource group and region.'

param name string
param location string
param vaultId string
param tags object

resource topic 'Microsoft.EventGrid/systemTopics@2022-06-15' = {
  name: name
  location: location
  tags: tags
  // Only a system-assigned identity gets through a storage firewall.
  identity: { type: 'SystemAssigned' }
  properties: {
    source: vaultId
    topicType: 'Microsoft.KeyVault.vaults'
  }
}

metadata description = 'Who is told, and the alerts on the reconciler\'s own log.'

param name string
param location string
param tags object
param insightsId string
param emails array
param otherActionGroupIds array
param sweepWindow string
param codeDeployed bool

var finishedRuns = 'traces | where message has "run.finished" | extend entry = parse_json(message) | where tostring(entry["event"]) == "run.finished"'
var byProblem = 'mv-expand problem = iff(array_length(entry["problems"]) > 0, entry["problems"], dynamic(["see the run"])) to typeof(string) | project timestamp, problem'
var rules = [
  {
    name: 'failed-runs'
    description: 'A run failed or was halted. `kv-reconciler status` or GET /api/runs/{id} says what to do.'
    query: '${finishedRuns} | where tostring(entry["outcome"]) in ("failed", "halted") | ${byProblem}'
    // Every sweep meets a standing problem again. Each is an alert of its own, which fires once and hides no other.
    dimensions: [{ name: 'problem', operator: 'Include', values: ['*'] }]
    window: 'PT15M'
    operator: 'GreaterThanOrEqual'
  }
  {
    name: 'sweep-stopped'
    description: 'No sweep has finished lately, so a missed event would go unnoticed. Check that the app is running.'
    query: '${finishedRuns} | where tostring(entry["trigger"]) == "sweep"'
    dimensions: []
    window: sweepWindow
    operator: 'LessThan'
  }
]
var actionGroupIds = concat(empty(emails) ? [] : [mail.id], otherActionGroupIds)

resource mail 'Microsoft.Insights/actionGroups@2023-01-01' = if (!empty(emails)) {
  name: 'ag-${name}'
  location: 'global'
  tags: tags
  properties: {
    groupShortName: 'kvreconciler'
    enabled: true
    emailReceivers: [
      for (address, index) in emails: { name: 'mail-${index}', emailAddress: address, useCommonAlertSchema: true }
    ]
  }
}

// An app without code has no sweeps to miss.
resource alerts 'Microsoft.Insights/scheduledQueryRules@2022-06-15' = [
  for rule in rules: if (codeDeployed) {
    name: '${name}-${rule.name}'
    location: location
    tags: tags
    properties: {
      description: rule.description
      severity: 1
      enabled: true
      autoMitigate: true
      scopes: [insightsId]
      evaluationFrequency: 'PT15M'
      windowSize: rule.window
      // A new workspace may not have its tables yet.
      skipQueryValidation: true
      criteria: {
        allOf: [
          {
            query: rule.query
            dimensions: rule.dimensions
            timeAggregation: 'Count'
            operator: rule.operator
            threshold: 1
          }
        ]
      }
      actions: { actionGroups: actionGroupIds }
    }
  }
]

output actionGroupIds array = actionGroupIds

vault: ""
# Each is a vault secret, a key of Secret `s`, and an upper-case variable of Deployment `web`.
keys: [db]
replicas: 2

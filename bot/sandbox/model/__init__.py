"""What GitHub stores, and the acts that change it. Events carry records; `shapes` makes the JSON.

A repository is built in layers, so that each module imports only those below it:
`GitRepo`, then `IssueRepo`, then `PullRepo`, then `Repo`. Only `Repo` is instantiated.
"""

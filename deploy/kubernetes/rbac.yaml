# All that `--launcher kubernetes` needs, in its own namespace. Workers need nothing, and get no token.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: tidemark
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tidemark
rules:
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list, create, patch, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tidemark
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: tidemark
subjects:
  - kind: ServiceAccount
    name: tidemark

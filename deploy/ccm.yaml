# atoll ccm, for a cluster that Atoll did not build. Build its image with deploy/Containerfile, and
# put the cloud's variables in a Secret first:
#   kubectl -n kube-system create secret generic atoll-ccm --from-literal=CLOUDSCALE_API_TOKEN=…
apiVersion: v1
kind: ServiceAccount
metadata: {name: atoll-ccm, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: atoll-ccm}
rules:
- {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}
- {apiGroups: [""], resources: [nodes], verbs: [list, watch, update, delete]}
- {apiGroups: [""], resources: [services], verbs: [get, list, watch, update, patch]}
- {apiGroups: [""], resources: [nodes/status, services/status], verbs: [update]}
- {apiGroups: [""], resources: [events], verbs: [create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: atoll-ccm}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: atoll-ccm}
subjects: [{kind: ServiceAccount, name: atoll-ccm, namespace: kube-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: atoll-ccm, namespace: kube-system}
rules:
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [atoll-ccm], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: atoll-ccm, namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: atoll-ccm}
subjects: [{kind: ServiceAccount, name: atoll-ccm, namespace: kube-system}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: atoll-ccm, namespace: kube-system}
spec:
  replicas: 2
  selector:
    matchLabels: {app: atoll-ccm}
  template:
    metadata:
      labels: {app: atoll-ccm}
    spec:
      serviceAccountName: atoll-ccm
      priorityClassName: system-cluster-critical
      # It must run before the pod network and cluster DNS do, which wait for it.
      hostNetwork: true
      dnsPolicy: Default
      tolerations:
      - {key: node.cloudprovider.kubernetes.io/uninitialized, operator: Exists}
      - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoSchedule}
      - {key: node-role.kubernetes.io/control-plane, operator: Exists}
      topologySpreadConstraints:
      - {maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {app: atoll-ccm}}}
      containers:
      - name: ccm
        image: registry.example/atoll:latest   # yours
        args: [ccm]
        envFrom: [{secretRef: {name: atoll-ccm}}]
        resources:
          requests: {cpu: 10m, memory: 64Mi}
        securityContext:
          runAsNonRoot: true
          readOnlyRootFilesystem: true
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}

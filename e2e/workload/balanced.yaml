# A pod on every worker, which alone answers on that worker's node ports.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: balanced}
spec:
  selector:
    matchLabels: {app: balanced}
  template:
    metadata:
      labels: {app: balanced}
    spec:
      containers:
      - name: balanced
        image: atoll.invalid/workload:1
        args: [serve]
        env:
        - name: NODE
          valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
---
apiVersion: v1
kind: Service
metadata: {name: balanced}
spec:
  type: NodePort
  externalTrafficPolicy: Local
  selector: {app: balanced}
  ports:
  - {name: http, port: 8080, nodePort: 30080}
  - {name: proxied, port: 8081, nodePort: 30081}
  - {name: udp, port: 8082, nodePort: 30082, protocol: UDP}

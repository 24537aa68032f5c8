# Two HAProxy machines share a floating address, in front of a Service's node port
# and the Kubernetes API. "atoll status" shows the address and who holds it.
apiVersion: atoll/v1
kind: Cluster
name: demo

kubernetes:
  version: 1.34.3
  api: {balancer: www}

providers:
  here:
    local: {}

pools:
  control: {provider: here, role: control-plane, count: 1}
  workers: {provider: here, count: 2}
  edge: {provider: here, role: balancer, count: 2}

addresses:
  www: {provider: here}

balancers:
  www:
    pools: [edge]
    addresses: [www]
    listeners:
      http:
        port: 80
        to: {pools: [workers], port: 30080}
        check: {protocol: http, path: /}
      kubernetes: {port: 6443, to: api}

# A cluster at cloudscale.ch. The API is behind the cloud's own balancer, and a
# Service's node port behind two HAProxy machines. Each has a floating IP.
apiVersion: atoll/v1
kind: Cluster
name: shop

kubernetes:
  version: 1.34.3
  api: {balancer: api}

providers:
  zurich:
    cloudscale:
      token: {env: CLOUDSCALE_API_TOKEN}
      region: rma

pools:
  control: {provider: zurich, role: control-plane, count: 3, size: flex-4-2}
  workers: {provider: zurich, count: 2, size: flex-8-4, disk: {size: 50Gi}}
  edge: {provider: zurich, role: balancer, count: 2, size: flex-4-2}

addresses:
  api: {provider: zurich}
  www: {provider: zurich}

balancers:
  api:
    provider: zurich
    addresses: [api]
    listeners:
      kubernetes: {port: 6443, to: api}
  www:
    pools: [edge]
    addresses: [www]
    listeners:
      http: {port: 80, to: {pools: [workers], port: 30080}}

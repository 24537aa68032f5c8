# A cluster that follows Git, scales a pool, and gives Services their balancers.
apiVersion: atoll/v1
kind: Cluster
name: shop
kubernetes:
  version: 1.34.3
providers:
  zurich:
    cloudscale:
      token: {env: CLOUDSCALE_API_TOKEN}
      region: rma
controller:
  repairAfter: 5m
  git:
    url: https://git.shop.example/infra.git
    password: {env: GIT_TOKEN}
    destructive: hold     # deletions and drains wait for an operator's apply
services:
  default: public
  classes:
    public: {provider: zurich}    # a cloud balancer for each Service
    edge: {balancer: www}         # with loadBalancerClass: atoll/edge, ports on the one below
addresses:
  www: {provider: zurich}
balancers:
  www:
    pools: [edge]
    addresses: [www]
pools:
  control: {provider: zurich, role: control-plane, count: 3}
  edge: {provider: zurich, role: balancer, count: 2}
  workers:
    provider: zurich
    size: flex-8-4
    count: {min: 2, max: 10}

# A cluster on OpenStack. The API is behind Octavia, and a Service's node port behind two
# HAProxy machines that share a floating IP by VRRP. Only those and the bastion are public.
apiVersion: atoll/v1
kind: Cluster
name: shop

kubernetes:
  version: 1.34.3
  api: {balancer: api}

providers:
  geneva:
    openstack: {cloud: geneva}
    ssh: {via: {pool: gate}}

pools:
  gate: {provider: geneva, role: bastion, count: 1, size: m1.small, image: debian-12}
  control: {provider: geneva, role: control-plane, count: 3, size: m1.medium, image: debian-12, zones: [az1, az2, az3], publicAddress: false}
  workers: {provider: geneva, count: 2, size: m1.large, image: debian-12, publicAddress: false}
  edge: {provider: geneva, role: balancer, count: 2, size: m1.small, image: debian-12}

addresses:
  api: {provider: geneva}
  www: {provider: geneva}

balancers:
  api:
    provider: geneva
    addresses: [api]
    listeners:
      kubernetes: {port: 6443, to: api}
  www:
    pools: [edge]
    addresses: [www]
    listeners:
      http: {port: 80, to: {pools: [workers], port: 30080}}

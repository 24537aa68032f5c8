# Three control planes and a mix of workers, over two local sites.
apiVersion: atoll/v1
kind: Cluster
name: two-sites

# Keys that start with x- are ignored: a place for anchors.
x-worker: &worker
  size: medium
  image: debian-13
  zones: [a, b]

kubernetes:
  version: "1.34"                   # the newest patch release that Atoll knows

network:
  pods: 10.64.0.0/16
  podPrefixLength: 25
  services: 10.65.0.0/20
  mesh: 10.66.0.0/24
  domain: sites.internal

downloads:
  source: upstream

providers:
  east:
    local:
      internet: true
  west:
    local:
      mtu: 1400

pools:
  control:
    provider: east
    role: control-plane
    count: 3
    zones: [a, b, c]
  web:
    <<: *worker
    provider: east
    count: 2
    labels:
      tier: web
      example.com/generation: 2
  batch:
    <<: *worker
    provider: west
    count: 1
    size: large
    taints:
      - batch=true:NoSchedule

controller:
  enabled: false

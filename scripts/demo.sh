#!/bin/sh
# Creates the example cluster in .demo, and shows a sample workload answering through its Service.
set -eu
cd "$(dirname "$0")/.."
atoll() { bin/atoll -f .demo/cluster.yaml "$@"; }
kubectl() { bin/kubectl --kubeconfig .demo/kubeconfig --cache-dir .demo/kube-cache "$@"; }

mkdir -p .demo
[ -e .demo/cluster.yaml ] || sed 's/^name: demo$/name: make-demo/' examples/local.yaml >.demo/cluster.yaml
atoll apply --yes
atoll image load bin/workload.tar
atoll kubeconfig --merge .demo/kubeconfig
kubectl apply -f e2e/workload/hello.yaml
kubectl rollout status deployment/hello --timeout=5m
echo
kubectl get nodes
echo
kubectl exec deployment/hello -- /workload await http://hello.default.svc.cluster.local

cat <<EOF

Use the cluster, as root:
  $PWD/bin/kubectl --kubeconfig $PWD/.demo/kubeconfig get pods -A
  $PWD/bin/atoll -f $PWD/.demo/cluster.yaml status
Remove it all:
  make demo-clean
EOF

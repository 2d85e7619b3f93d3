"""Tests with a real kubelet, containerd and kube-proxy. `make test-pods` runs them in namespaces of their own."""

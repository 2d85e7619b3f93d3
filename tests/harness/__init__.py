"""What the tests share: manifests, a namespace to act in, and the checks that follow every cluster test."""

apiVersion: v2
name: kubemolt
description: Makes upgrades that change an immutable field pass on the first try, with no outage.
version: 0.4.0
appVersion: 0.4.0
kubeVersion: ">=1.30.0-0"

# Needs the repository variable REGISTRY (host and path), and the secrets REGISTRY_USER and REGISTRY_PASSWORD.
name: publish
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
jobs:
  publish:
    runs-on: ubuntu-latest
    env:
      REGISTRY: ${{ vars.REGISTRY }}
    steps:
      - uses: actions/checkout@v4
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - uses: azure/setup-helm@v4
      - name: The tag is the chart's version
        run: 'grep -qx "version: ${GITHUB_REF_NAME#v}" manifests/chart/Chart.yaml'
      - name: Log in
        env:
          LOGIN: ${{ secrets.REGISTRY_USER }}
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          docker login "${REGISTRY%%/*}" --username "$LOGIN" --password-stdin <<< "$PASSWORD"
          helm registry login "${REGISTRY%%/*}" --username "$LOGIN" --password-stdin <<< "$PASSWORD"
      - name: Image
        run: docker buildx build --platform linux/amd64,linux/arm64 --push --tag "$REGISTRY/kubemolt:${GITHUB_REF_NAME#v}" .
      - name: Chart
        run: |
          sed -i "s|^  repository: kubemolt$|  repository: $REGISTRY/kubemolt|" manifests/chart/values.yaml
          helm package manifests/chart
          helm push "kubemolt-${GITHUB_REF_NAME#v}.tgz" "oci://$REGISTRY/charts"

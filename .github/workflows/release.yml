# Publishes the image for a tag such as v1.2.3, under 1.2.3 and 1.
# The repository variable REGISTRY holds the host of GitHub's container registry.
name: Release
on:
  push: {tags: ["v[0-9]+.[0-9]+.[0-9]+"]}
permissions: {}
jobs:
  image:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    permissions: {contents: read, packages: write}
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with: {persist-credentials: false}
      - name: Build the image, and try it
        run: |
          docker build --tag evalveto --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" .
          test "$(docker run --rm --entrypoint evalveto evalveto --version)" = "evalveto, version ${GITHUB_REF_NAME#v}"
          docker run --rm --entrypoint evalveto evalveto demo
      - name: Publish it
        env:
          REGISTRY: ${{ vars.REGISTRY }}
          TOKEN: ${{ github.token }}
        run: |
          image=${REGISTRY:?set the repository variable REGISTRY}/${GITHUB_REPOSITORY,,}
          version=${GITHUB_REF_NAME#v}
          docker login "$REGISTRY" --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          for tag in "$version" "${version%%.*}"; do
            docker tag evalveto "$image:$tag"
            docker push "$image:$tag"
          done
